//! Where the time went, what is wrong, and how processes died. Its JSON is a contract.

pub(crate) mod device_time;
mod groups;
mod kernel_counters;
mod phases;
mod render;
mod render_groups;
mod rows;
pub(crate) mod totals;

use std::collections::BTreeMap;

use launchtrace_proto::v1::Timing;
use launchtrace_store::{Result, Snapshot, Table};
use serde::Serialize;

pub use self::groups::By;
pub(crate) use self::groups::GroupRow;
use self::groups::Groups;
use self::phases::Phase;
use self::rows::{CommandRow, DeviceRow, KernelRow, RangeRow, RunRow};
use self::totals::Totals;
use crate::Window;
use crate::columns::for_each_row;
use crate::estimates::Sampling;
use crate::findings::{Checks, Finding};
use crate::gaps::Gaps;
use crate::job::Job;
use crate::post_mortem::{JobEnd, LastWork, PostMortem, Quiet};
use crate::ranks::CollectiveRow;
use crate::stream::{self, Catalog, Class, Work};

/// `Display` lays it out for a terminal.
#[derive(Serialize)]
pub struct Report {
    runs: Vec<RunRow>,
    window: Window,
    /// The one trace that it is narrowed to.
    trace_id: Option<String>,
    processes: usize,
    launches: u64,
    devices: Vec<DeviceRow>,
    phases: Vec<Phase>,
    by: By,
    /// These four have the most device time first.
    groups: Option<Vec<GroupRow>>,
    kernels: Vec<KernelRow>,
    ranges: Vec<RangeRow>,
    transfers: Vec<CommandRow>,
    replays: Option<CommandRow>,
    collectives: Vec<CollectiveRow>,
    /// Complete launches with no device time, by the reason.
    untimed: BTreeMap<&'static str, u64>,
    /// `None` unless timing was sampled, and device times are estimates.
    sampling: Option<Sampling>,
    gaps: Gaps,
    findings: Vec<Finding>,
    pub(crate) post_mortems: Vec<PostMortem>,
    quiet_processes: Vec<Quiet>,
    /// The command that runs a finding's SQL on this store.
    #[serde(skip)]
    pub query_command: String,
}

pub(crate) struct Watched {
    pub report: Report,
    pub catalog: Catalog,
    /// The table for each further grouping.
    pub further: Vec<Vec<GroupRow>>,
}

impl Report {
    pub fn new(snapshot: &Snapshot, window: Window, by: By) -> Result<Self> {
        Self::watched(snapshot, window, by, &[], |_, _| ()).map(|watched| watched.report)
    }

    /// Shows each row to `watch` too.
    pub(crate) fn watched(
        snapshot: &Snapshot,
        window: Window,
        by: By,
        further: &[By],
        mut watch: impl FnMut(&Work, &Catalog) + Send,
    ) -> Result<Watched> {
        let (mut totals, mut checks, mut last) =
            (Totals::default(), Checks::new(snapshot, window)?, LastWork::default());
        let (mut groups, mut further) = (Groups::new(by), Vec::from_iter(further.iter().copied().map(Groups::new)));
        let catalog = stream::visit_chunks(snapshot, window, |works, catalog| {
            let steps = Vec::from_iter(works.iter().map(|work| totals.step(work, catalog)));
            let add_up = || {
                for step in &steps {
                    totals.add(step);
                    groups.add(step.work, catalog, step.usage);
                    further.iter_mut().for_each(|groups| groups.add(step.work, catalog, step.usage));
                }
            };
            let check = || {
                checks.watch(&steps);
                works.iter().for_each(|work| last.add(work, catalog));
                works.iter().for_each(|work| watch(work, catalog));
            };
            rayon::join(add_up, check);
        })?;
        let names = catalog.short_names();
        let reason = |code: i32| Timing::try_from(code).ok().and_then(Timing::name).unwrap_or("lost");
        let mut untimed = BTreeMap::new();
        for (code, count) in (0..).zip(&totals.untimed).filter(|(_, count)| **count > 0) {
            *untimed.entry(reason(code)).or_default() += count;
        }
        let active = catalog.lanes.iter().map(|lane| lane.process).collect::<foldhash::HashSet<_>>();
        // A window covers every run in the store, and most have nothing in it.
        let is_shown = |process: &u32| window.is_everything() || active.contains(process);
        let shown = Vec::from_iter((0..catalog.processes.len() as u32).filter(is_shown));
        let ranges = rows::ranges(&totals, &catalog);
        let job = Job::read(snapshot, window, &catalog)?;
        let (findings, idle_causes) = checks.findings(snapshot, (&totals, &job), &catalog, &names)?;
        let post_mortems = last.post_mortems(snapshot, (&catalog, &job), &shown, JobEnd::Unknown)?;
        let quiet_processes = last.quiet_processes((&catalog, &job), &shown);
        let further =
            further.into_iter().filter_map(|groups| groups.rows(&totals, &catalog, &names, &ranges)).collect();
        let report = Self {
            runs: runs(snapshot, &catalog, &shown)?,
            window,
            trace_id: snapshot.trace_id().map(String::from),
            processes: shown.len(),
            launches: totals.kernels.iter().map(|kernel| kernel.launched.sum.count).sum(),
            devices: rows::devices(&totals, &catalog, idle_causes),
            phases: phases::phases(snapshot, &totals, &catalog)?,
            by,
            groups: groups.rows(&totals, &catalog, &names, &ranges),
            kernels: rows::kernels(&totals, &catalog, &names),
            ranges,
            transfers: rows::commands(&totals, &catalog, Class::Transfer),
            replays: rows::commands(&totals, &catalog, Class::Replay).pop(),
            collectives: job.ranks.rows(),
            untimed,
            sampling: Sampling::of(totals.lanes.iter().map(|lane| lane.sampling)),
            gaps: job.gaps,
            findings,
            query_command: "launchtrace query".into(),
            post_mortems,
            quiet_processes,
        };
        Ok(Watched { report, catalog, further })
    }
}

fn runs(snapshot: &Snapshot, catalog: &Catalog, processes: &[u32]) -> Result<Vec<RunRow>> {
    let run_of = |process: &u32| hex::encode(catalog.processes[*process as usize].process.effective_run_id());
    let (wanted, mut runs) = (processes.iter().map(run_of).collect::<foldhash::HashSet<_>>(), Vec::new());
    for_each_row(snapshot, Table::Runs, "run_id name", |row| {
        let run_id = row.string("run_id").filter(|id| wanted.contains(id));
        runs.extend(run_id.map(|run_id| RunRow { run_id, name: row.string("name") }));
    })?;
    Ok(runs)
}
