//! A sequence in time that stays within a capacity, however long it runs.
//!
//! When it is full, the newest quarter is left alone. The older points are put on a grid, and
//! those in one cell become one. The cell's width is a power of two, so that a later, coarser
//! grid joins whole cells, and the distant past is as detailed as the rest.

use serde::{Deserialize, Serialize};

/// Microseconds since 1970.
pub(super) type Micros = u64;

pub(super) trait Point {
    fn at(&self) -> Micros;

    /// Makes this point stand for `later` too.
    fn absorb(&mut self, later: &Self);

    /// Whether this point says nothing that `earlier` does not.
    fn repeats(&self, _earlier: &Self) -> bool {
        false
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Series<T>(Vec<T>);

impl<T> Default for Series<T> {
    fn default() -> Self {
        Series(Vec::new())
    }
}

impl<T: Point> Series<T> {
    pub fn points(&self) -> &[T] {
        &self.0
    }

    pub fn points_mut(&mut self) -> &mut [T] {
        &mut self.0
    }

    pub fn push(&mut self, point: T, capacity: usize) {
        let place = self.0.partition_point(|earlier| earlier.at() <= point.at());
        match self.0[..place].last_mut() {
            Some(earlier) if point.repeats(earlier) => earlier.absorb(&point),
            _ => self.0.insert(place, point),
        }
        self.thin(capacity);
    }

    pub fn merge(&mut self, other: Series<T>, capacity: usize) {
        other.0.into_iter().for_each(|point| self.push(point, capacity));
    }

    pub fn thin(&mut self, capacity: usize) {
        if self.0.len() <= capacity {
            return;
        }
        let recent = self.0.split_off(self.0.len() - capacity / 4);
        let span = self.0[self.0.len() - 1].at() - self.0[0].at();
        let width = (span / (capacity as u64 / 2) + 1).next_power_of_two();
        self.0.dedup_by(|later, earlier| {
            let same_cell = later.at() / width == earlier.at() / width;
            if same_cell {
                earlier.absorb(later);
            }
            same_cell
        });
        self.0.extend(recent);
        self.0.shrink_to(capacity + 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Height(Micros, u64);

    impl Point for Height {
        fn at(&self) -> Micros {
            self.0
        }

        fn absorb(&mut self, later: &Height) {
            self.1 = self.1.max(later.1);
        }
    }

    #[test]
    fn thinning_keeps_peaks_where_they_were_and_the_newest_points_whole() {
        let mut series = Series::default();
        for at in 0..100_000 {
            series.push(Height(at, u64::from(at == 777 || at == 50_000)), 64);
            assert!(series.points().len() <= 64);
        }
        let peaks = series.points().iter().filter(|point| point.1 == 1);
        assert_eq!(peaks.map(Point::at).collect::<Vec<_>>(), [0, 49_152]);
        assert!(series.points().iter().rev().take(16).map(Point::at).eq((99_984..100_000).rev()));
    }
}
