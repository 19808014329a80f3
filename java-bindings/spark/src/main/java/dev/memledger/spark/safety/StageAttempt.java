package dev.memledger.spark.safety;

import org.apache.spark.TaskContext;

/**
 * One attempt at a stage, with the local properties of its job that matter for a restart.
 *
 * @param stage the stage's id
 * @param number which attempt this is
 * @param execution the id of its SQL query, or null
 * @param stream the id of its streaming query, or null
 * @param setting the job's own {@link RestartSetting}, or null
 */
public record StageAttempt(int stage, int number, String execution, String stream, String setting) {
  /** Returns the attempt to which {@code task} belongs. */
  public static StageAttempt of(TaskContext task) {
    return new StageAttempt(
        task.stageId(),
        task.stageAttemptNumber(),
        task.getLocalProperty("spark.sql.execution.id"),
        task.getLocalProperty("sql.streaming.queryId"),
        task.getLocalProperty(RestartSetting.KEY));
  }

  /** Undoes {@link #words}. */
  public static StageAttempt parse(String[] words) {
    return new StageAttempt(
        Integer.parseInt(words[0]), Integer.parseInt(words[1]), words[2], words[3], words[4]);
  }

  /** Returns the form in which it travels to the driver. */
  public String[] words() {
    return new String[] {
      Integer.toString(stage), Integer.toString(number), execution, stream, setting
    };
  }
}
