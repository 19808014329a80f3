//! The manual's code samples are parts of programs that the tests run, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let listed = [".", "docs"].map(|directory| Path::new(ROOT).join(directory).read_dir().unwrap());
    let paths = listed.into_iter().flatten().map(|entry| entry.unwrap().path());
    let markdown = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    markdown.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

fn trimmed_lines(text: &str) -> Vec<&str> {
    text.lines().map(str::trim).collect()
}

#[test]
fn every_sample_stands_in_the_file_that_it_names() {
    let mut samples = 0;
    for (page, text) in pages() {
        let lines = trimmed_lines(&text);
        for (at, fence) in lines.iter().enumerate() {
            let place = format!("{}:{}", page.display(), at + 1);
            let marker = lines[at.saturating_sub(1)].strip_prefix("<!-- sample: ");
            let Some(file) = marker.and_then(|rest| rest.strip_suffix(" -->")) else {
                let is_code = ["```rust", "```c", "```cpp", "```java"].contains(fence);
                assert!(!is_code, "{place}: code with no `<!-- sample: FILE -->` above it");
                continue;
            };
            let sample = lines[at + 1..].split(|line| *line == "```").next().unwrap();
            let source = fs::read_to_string(Path::new(ROOT).join(file)).expect(file);
            let found = trimmed_lines(&source).windows(sample.len()).any(|part| part == sample);
            assert!(found, "{place}: the sample is not in {file}");
            samples += 1;
        }
    }
    assert!(samples > 0);
}

#[test]
fn every_relative_link_leads_to_a_file() {
    for (page, text) in pages() {
        // A C++ lambda in a code block looks like a link.
        let prose: String = text.split("```").step_by(2).collect();
        for link in prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            let exists =
                link.contains("://") || page.with_file_name(link).exists() || link.is_empty();
            assert!(exists, "{}: {link}", page.display());
        }
    }
}
