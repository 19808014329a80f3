//! What a chart shows: the samples of one or more executors, summed in columns of equal time.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::ops::Range;

use plotters::style::RGBColor;

use crate::map::Map;
use crate::recorder::add;
use crate::recorder::history::{Incident, ModeHistory, ProcessSample, Sample};
use crate::recorder::holder::Holder;
use crate::recorder::series::{Micros, Point};

pub(super) const COLUMNS: usize = 300;

const CULPRIT: RGBColor = RGBColor(0xd1, 0x34, 0x3c);
const GROUPS: [RGBColor; 6] = [
    RGBColor(0x2f, 0x6f, 0xbd),
    RGBColor(0xe8, 0xa3, 0x3d),
    RGBColor(0x7d, 0x5b, 0xb5),
    RGBColor(0x3a, 0xa9, 0xc2),
    RGBColor(0x9c, 0x6b, 0x4a),
    RGBColor(0xd9, 0x8c, 0xc0),
];
const OTHERS: RGBColor = RGBColor(0x98, 0xa2, 0xb0);
const CACHE: RGBColor = RGBColor(0x9c, 0xcb, 0x9a);
const BRIEF: RGBColor = RGBColor(0xe3, 0xe6, 0xeb);

/// The stretch of time that a chart covers.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub from: Micros,
    pub to: Micros,
}

pub(super) struct Timeline {
    pub window: Window,
    /// From the bottom up.
    pub bands: Vec<Band>,
    /// The pools' size, or the container's limit.
    pub ceiling: Band,
    pub lanes: Vec<Lane>,
}

pub(super) struct Band {
    pub name: String,
    pub color: RGBColor,
    pub bytes: Vec<u64>,
}

/// How many events of one kind each column has.
pub(super) struct Lane {
    pub incident: Incident,
    pub counts: Vec<u64>,
}

impl Window {
    pub fn length(&self) -> Micros {
        self.to.saturating_sub(self.from).max(1)
    }

    /// The columns that the moments from `at` to `until` touch.
    fn columns(&self, at: Micros, until: Micros) -> Range<usize> {
        if at > self.to || until < self.from {
            return 0..0;
        }
        let column = |moment: Micros| {
            let part = moment.saturating_sub(self.from) as f64 / self.length() as f64;
            ((part * COLUMNS as f64) as usize).min(COLUMNS - 1)
        };
        column(at)..column(until) + 1
    }

    /// Each point that is the heaviest in some columns, with those columns. A point lasts until
    /// the next, and the last one until `end` says.
    fn runs<'a, T: Point>(
        &self,
        points: &'a [T],
        end: fn(&T) -> Micros,
        outweighs: fn(&T, &T) -> bool,
    ) -> Vec<(&'a T, Range<usize>)> {
        let mut runs: Vec<(&T, Range<usize>)> = Vec::new();
        for (index, point) in points.iter().enumerate() {
            let until = points.get(index + 1).map_or(end(point), Point::at);
            let mut columns = self.columns(point.at(), until);
            if let Some((earlier, its_columns)) = runs.last_mut()
                && its_columns.contains(&columns.start)
                && !columns.is_empty()
            {
                match outweighs(point, earlier) {
                    true => its_columns.end = columns.start,
                    false => columns.start = its_columns.end,
                }
            }
            if !columns.is_empty() {
                runs.push((point, columns));
            }
        }
        runs
    }
}

impl Band {
    fn new(name: impl Into<String>, color: RGBColor) -> Band {
        Band { name: name.into(), color, bytes: vec![0; COLUMNS] }
    }

    fn add(&mut self, columns: &Range<usize>, bytes: u64) {
        self.bytes[columns.clone()].iter_mut().for_each(|sum| add(sum, bytes));
    }

    pub fn most(&self) -> u64 {
        self.bytes.iter().copied().max().unwrap_or(0)
    }
}

/// The place in `GROUPS` of each group that a page has drawn, so that it keeps its color.
#[derive(Default)]
pub(super) struct Palette(RefCell<Map<String, usize>>);

impl Palette {
    /// The colors of one chart's groups, largest first. A group gets none if a larger one has its
    /// color already.
    fn colors(&self, groups: &[String]) -> Vec<Option<RGBColor>> {
        let mut known = self.0.borrow_mut();
        for group in groups {
            let in_chart = |color| groups.iter().any(|it| known.get(it) == Some(&color));
            let uses = |color| known.values().filter(|it| **it == color).count();
            let rarest = (0..GROUPS.len()).min_by_key(|color| (in_chart(*color), uses(*color)));
            known.entry(group.clone()).or_insert(rarest.unwrap_or(0));
        }
        let mut taken = [false; GROUPS.len()];
        let places = groups.iter().map(|group| known[group]);
        places.map(|it| (!std::mem::replace(&mut taken[it], true)).then_some(GROUPS[it])).collect()
    }
}

/// Holders with one key share a band: one operator in all the tasks of a stage.
fn group_key(holder: &Holder) -> (Option<&str>, Option<u32>, Option<i64>) {
    let alone = holder.name.is_none() && holder.stage.is_none();
    (holder.name.as_deref(), holder.stage, holder.task.filter(|_| alone))
}

impl Timeline {
    /// One mode of some executors. The task of `culprit` gets a band of its own, at the bottom.
    pub fn of_pools(
        histories: &[&ModeHistory],
        window: Window,
        culprit: Option<&Holder>,
        palette: &Palette,
    ) -> Self {
        let runs: Vec<_> = (histories.iter())
            .flat_map(|it| window.runs(it.samples.points(), |it| it.until, Sample::outweighs))
            .collect();
        let is_culprit = |holder: &Holder| culprit.is_some_and(|it| it.task == holder.task);

        let mut areas: Map<_, (&Holder, u64)> = Map::default();
        for (sample, columns) in &runs {
            for holding in sample.holdings.iter().filter(|it| !is_culprit(&it.holder)) {
                let area = areas.entry(group_key(&holding.holder)).or_insert((&holding.holder, 0));
                add(&mut area.1, holding.bytes.saturating_mul(columns.len() as u64));
            }
        }
        areas.sort_by_cached_key(|_, (_, area)| Reverse(*area));
        areas.truncate(GROUPS.len());

        let names: Vec<String> = areas.values().map(|(holder, _)| holder.group()).collect();
        let mut groups: Vec<Option<Band>> = (names.iter().zip(palette.colors(&names)))
            .map(|(name, color)| Some(Band::new(name, color?)))
            .collect();
        let mut own = Band::new(culprit.map(Holder::to_string).unwrap_or_default(), CULPRIT);
        let mut others = Band::new("other execution memory", OTHERS);
        let mut cache = Band::new("cache", CACHE);
        let mut brief = Band::new("brief peaks", BRIEF);
        let mut ceiling = Band::new("size of the pool", RGBColor(0, 0, 0));
        for (sample, columns) in &runs {
            let mut unnamed = sample.execution;
            for holding in &sample.holdings {
                let group = areas.get_index_of(&group_key(&holding.holder));
                let band = match group.and_then(|group| groups[group].as_mut()) {
                    _ if is_culprit(&holding.holder) => &mut own,
                    Some(band) => band,
                    None => continue,
                };
                band.add(columns, holding.bytes);
                unnamed = unnamed.saturating_sub(holding.bytes);
            }
            others.add(columns, unnamed);
            cache.add(columns, sample.storage);
            let shown = sample.execution.saturating_add(sample.storage);
            brief.add(columns, sample.peak.saturating_sub(shown));
            ceiling.add(columns, sample.size);
        }
        let bands =
            [own].into_iter().chain(groups.into_iter().flatten()).chain([others, cache, brief]);
        let lanes = lanes(histories, window);
        let mut timeline = Timeline { window, bands: bands.collect(), ceiling, lanes };
        // A band of less than a pixel would only lengthen the legend.
        let invisible = timeline.most() / 200;
        timeline
            .bands
            .retain(|band| band.most() > invisible || (band.color == CULPRIT && band.most() > 0));
        timeline
    }

    /// The height of the highest band.
    pub fn most(&self) -> u64 {
        self.bands.iter().map(Band::most).max().unwrap_or(0)
    }

    /// One process, as its container sees it.
    pub fn of_process(samples: &[ProcessSample], window: Window) -> Self {
        let mut heap = Band::new("Java heap", GROUPS[3]);
        let mut booked = Band::new("booked off-heap", GROUPS[0]);
        let mut unbooked = Band::new("not booked", GROUPS[1]);
        let mut ceiling = Band::new("the container's limit", RGBColor(0, 0, 0));
        let fuller = |one: &ProcessSample, other: &ProcessSample| one.total() > other.total();
        for (sample, columns) in window.runs(samples, |it| it.until, fuller) {
            heap.add(&columns, sample.heap);
            booked.add(&columns, sample.booked);
            unbooked.add(&columns, sample.unbooked);
            ceiling.add(&columns, sample.limit.unwrap_or(0));
        }
        let bands = [heap, booked, unbooked].into_iter().filter(|band| band.most() > 0).collect();
        Timeline { window, bands, ceiling, lanes: Vec::new() }
    }
}

fn lanes(histories: &[&ModeHistory], window: Window) -> Vec<Lane> {
    let lane = |incident| {
        let mut counts = vec![0; COLUMNS];
        for mark in histories.iter().flat_map(|history| history.marks(incident)) {
            // A mark's events are spread over its columns, with none left out or counted twice.
            let columns = window.columns(mark.at, mark.until);
            let width = columns.len() as u64;
            for (nth, column) in columns.enumerate() {
                let extra = u64::from((nth as u64) < mark.count % width);
                add(&mut counts[column], mark.count / width + extra);
            }
        }
        Lane { incident, counts }
    };
    let lanes = Incident::ALL.into_iter().map(lane);
    lanes.filter(|lane| lane.counts.iter().any(|count| *count > 0)).collect()
}
