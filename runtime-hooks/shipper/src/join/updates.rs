//! Applies news of a row, such as its ending, to the row.

use foldhash::HashMap;
use launchtrace_proto::v1::{self, Executions, Status, Timing};
use launchtrace_proto::{Row, Times, referred};
use launchtrace_recorder::record::{Counters, Event};
use launchtrace_recorder::{Clock, Standing, TextId, TimingSource, dimensions_in_use};

use super::clocks::{Bounds, Clocks, to_host};
use super::draft::{Rows, push};
use super::names::Names;

/// What [`Ending::left_out`](launchtrace_recorder::Ending::left_out) becomes.
const LEFT_OUT: v1::Outcome = v1::Outcome {
    status: Status::Complete as i32,
    timing: Timing::Skipped as i32,
    timing_weight: Some(0),
    error: 0,
    open: false,
    throttle_reasons: None,
    under_way: false,
    tensor_percent: None,
    memory_percent: None,
};

/// News can be read a pass before its row, when another thread wrote it, so it must be kept.
#[derive(Clone, Copy)]
pub enum Update {
    End { work: u64, seen_ns: u64, source: u8, on_device: bool, times: [u64; 5], error: Option<u32> },
    Resize { work: u64, global: [u64; 3] },
    CloseRange { range: u64, now_ns: u64 },
    Standing { work: u64, is_over: bool },
    Counters(u64, Counters),
}

impl Update {
    pub fn from_event(event: &Event<'_>) -> Option<Self> {
        Some(match *event {
            Event::End { work, seen_ns, ending } => {
                let launchtrace_recorder::Times { queued, submitted, started, ended, completed } = ending.times;
                Self::End {
                    work: work.0,
                    seen_ns,
                    source: ending.source as u8,
                    on_device: ending.clock == Clock::Device,
                    times: [queued, submitted, started, ended, completed],
                    error: ending.error.map(|error| error.0),
                }
            }
            Event::Resize { work, global } => Self::Resize { work: work.0, global },
            Event::CloseRange { range, now_ns } => Self::CloseRange { range: range.0, now_ns },
            Event::Standing(work, standing) => Self::Standing { work: work.0, is_over: standing == Standing::Over },
            Event::Counters(work, counters) => Self::Counters(work.0, counters),
            _ => return None,
        })
    }

    fn row(&self) -> Row {
        match *self {
            Self::End { work, .. }
            | Self::Resize { work, .. }
            | Self::Standing { work, .. }
            | Self::Counters(work, _) => Row::Work(work),
            Self::CloseRange { range, .. } => Row::Range(range),
        }
    }
}

/// Where a row is in its batch.
#[derive(Clone, Copy)]
pub enum Seat {
    Launch(usize),
    Command(usize),
    Range(usize),
}

impl Seat {
    pub fn columns(self, rows: &mut Rows) -> Option<(&mut Executions, usize)> {
        match self {
            Self::Launch(row) => Some((rows.launch_columns(), row)),
            Self::Command(row) => Some((rows.command_columns(), row)),
            Self::Range(_) => None,
        }
    }

    pub fn outcome(self, batch: &v1::Batch) -> v1::Outcome {
        match self {
            Self::Launch(row) => batch.outcome(batch.launch_columns(), row),
            Self::Command(row) => batch.outcome(batch.command_columns(), row),
            Self::Range(_) => v1::Outcome::default(),
        }
    }

    pub fn set_outcome(self, rows: &mut Rows, outcome: v1::Outcome) {
        let outcome = rows.outcome(outcome);
        if let Some((columns, row)) = self.columns(rows) {
            columns.outcome[row] = outcome;
        }
    }

    /// Revises a row that is open and not known to be complete, and gives whether it was that.
    pub fn set_standing(self, rows: &mut Rows, is_over: bool) -> bool {
        let before = self.outcome(&rows.batch);
        let is_in_doubt = before.open && before.status() == Status::Unspecified;
        if is_in_doubt {
            let status = if is_over { Status::Complete } else { Status::Unspecified };
            self.set_outcome(rows, v1::Outcome { status: status as i32, under_way: !is_over, ..before });
        }
        is_in_doubt
    }
}

/// The seats of the rows that are open.
pub fn open_seats(batch: &v1::Batch) -> impl Iterator<Item = (Row, Seat)> {
    let work = |columns, seat: fn(usize) -> Seat| {
        let columns: &Executions = columns;
        let open = (0..columns.id.len()).filter(move |row| batch.outcome(columns, *row).open);
        open.map(move |row| (Row::Work(columns.id[row]), seat(row)))
    };
    let ranges = batch.ranges.iter().enumerate().filter(|(_, range)| range.open);
    work(batch.launch_columns(), Seat::Launch)
        .chain(work(batch.command_columns(), Seat::Command))
        .chain(ranges.map(|(row, range)| (Row::Range(range.id), Seat::Range(row))))
}

/// Gives, for each update, whether its row was there.
pub fn apply(updates: &[Update], rows: &mut Rows, names: &Names, clocks: &mut Clocks) -> Vec<bool> {
    let mut seats = HashMap::default();
    seats.reserve(rows.batch.launch_count() + rows.batch.command_count());
    seats.extend(open_seats(&rows.batch));
    let seats: Vec<_> = updates.iter().map(|update| seats.get(&update.row()).copied()).collect();
    let seated = || updates.iter().zip(&seats).filter_map(|(update, seat)| Some((update, (*seat)?)));
    // The tightest bounds go first, so that the first launch is placed as well as the last.
    for (update, seat) in seated() {
        observe_clock(update, seat, rows, clocks);
    }
    for (update, seat) in seated() {
        match (*update, seat) {
            (Update::End { source, on_device: false, error: None, .. }, _) if source == TimingSource::Skipped as u8 => {
                seat.set_outcome(rows, LEFT_OUT);
            }
            (Update::End { source, times, error, .. }, _) => {
                let offset = observe_clock(update, seat, rows, clocks).unwrap_or(0);
                let error = error.map(|error| rows.text(names.text(TextId(error))));
                end(rows, seat, TimingSource::from_code(source), times.map(|time| to_host(time, offset)), error);
            }
            (Update::Resize { global, .. }, Seat::Launch(row)) => {
                let mut shape = v1::Shape { global: Some(global.into()), ..rows.batch.shape(row) };
                if shape.dimensions == 0 {
                    shape.dimensions = dimensions_in_use(global, [0; 3]).into();
                }
                rows.batch.launches.get_or_insert_default().shape[row] = push(&mut rows.batch.shapes, shape);
            }
            (Update::Standing { is_over, .. }, _) => _ = seat.set_standing(rows, is_over),
            (Update::Counters(_, counters), Seat::Launch(_)) => {
                let [tensor_percent, memory_percent] =
                    [counters.tensor_percent, counters.memory_percent].map(|it| Some(it.into()));
                seat.set_outcome(rows, v1::Outcome { tensor_percent, memory_percent, ..seat.outcome(&rows.batch) });
            }
            (Update::CloseRange { now_ns, .. }, Seat::Range(row)) => {
                let range = &mut rows.batch.ranges[row];
                (range.ended_ns, range.open) = (now_ns, false);
            }
            _ => {}
        }
    }
    seats.iter().map(Option::is_some).collect()
}

fn observe_clock(update: &Update, seat: Seat, rows: &mut Rows, clocks: &mut Clocks) -> Option<i128> {
    let Update::End { on_device: true, times, seen_ns, .. } = *update else { return None };
    let (columns, row) = seat.columns(rows)?;
    let (origin, queued_ns) = (columns.origin[row], columns.queued_ns[row]);
    let device = referred(&rows.batch.origins, origin)?.device_id;
    let sound = Times::ordered(times).to_array().map(|time| time.unwrap_or(0));
    Some(clocks.observe(device, Bounds::new(&sound, queued_ns, seen_ns)?))
}

fn end(rows: &mut Rows, seat: Seat, source: Option<TimingSource>, times: [u64; 5], error: Option<u32>) {
    let times = Times::ordered(times);
    let timing = match source {
        Some(TimingSource::Device | TimingSource::Pass) if times.duration_ns().is_none() => Timing::Unsupported,
        Some(TimingSource::Device) => Timing::Device,
        Some(TimingSource::Pass) => Timing::Pass,
        Some(TimingSource::Host) => Timing::Host,
        Some(TimingSource::Unsupported) => Timing::Unsupported,
        Some(TimingSource::Skipped) => Timing::Skipped,
        Some(TimingSource::Lost) | None => Timing::Lost,
    };
    let status = if error.is_some() { Status::Failed } else { Status::Complete };
    let before = seat.outcome(&rows.batch);
    let outcome = v1::Outcome {
        status: status as i32,
        timing: timing as i32,
        error: error.unwrap_or(0),
        under_way: error.is_some() && before.under_way,
        tensor_percent: before.tensor_percent,
        memory_percent: before.memory_percent,
        ..v1::Outcome::default()
    };
    let outcome = rows.outcome(outcome);
    let Some((columns, row)) = seat.columns(rows) else { return };
    columns.outcome[row] = outcome;
    // Where the driver gives no time of queueing, the hook's own stands. A hook may read the
    // host's clock just before it records, so that one is moved back to the first time given.
    let first = times.to_array().into_iter().flatten().next();
    let queued = times.queued.unwrap_or(columns.queued_ns[row].min(first.unwrap_or(u64::MAX)));
    for (column, time) in columns.time_columns_mut().into_iter().zip(Times { queued: Some(queued), ..times }.to_array())
    {
        column[row] = time.unwrap_or(0);
    }
}
