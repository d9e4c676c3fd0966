//! `launchtrace run`

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use launchtrace_analysis::{BlackBox, Summary};
use launchtrace_collector::{Collector, Monitor, locked};
use launchtrace_proto::now_ns;
use launchtrace_proto::v1::{Batch, Process};
use launchtrace_recorder::config;
use launchtrace_shipper::{Channel, Exit, Observer, Orphans, RunDir, Shipper};

use crate::{child, hooks, job, options, remote, say};

/// A spool's lock goes a moment before its process can be waited for.
const EXIT_GRACE: Duration = Duration::from_millis(250);
const POST_MORTEMS_SHOWN: usize = 2;

// A run may be short, and still needs samples.
#[derive(clap::Args)]
#[command(mut_arg("sample_interval", |arg| arg.default_value("200ms")))]
pub struct Options {
    #[command(flatten)]
    store: options::Store,
    #[command(flatten)]
    remote: remote::Remote,
    #[command(flatten)]
    sampling: options::Sampling,
    #[command(flatten)]
    spool: options::SpoolDir,
    #[command(flatten)]
    hooks: hooks::Hooks,
    #[command(flatten)]
    drain: options::Drain,
    #[command(flatten)]
    spans: options::Spans,
}

#[derive(clap::Args)]
pub struct Args {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub options: Options,
}

pub fn run(Args { options, command }: Args) -> Result<ExitCode> {
    let signals = child::Signals::take_over()?;
    let runtime = options::runtime()?;
    let Destination { name, channel, collector } = runtime.block_on(Destination::open(&options))?;
    let (rank, base) = (job::rank(), options.spool.dir()?);
    let run_id = rank.as_ref().map_or_else(|| uuid::Uuid::new_v4().simple().to_string(), |rank| rank.run_id.clone());
    let run_dir = RunDir::create(&base, &name, &run_id)
        .with_context(|| format!("cannot make a spool folder in {}; name another with --spool-dir", base.display()))?;
    if std::env::var("TRACEPARENT")
        .is_ok_and(|text| !text.is_empty() && launchtrace_recorder::TraceContext::parse(&text).is_none())
    {
        say("TRACEPARENT is not of the form 00-<32 hex digits>-<16 hex digits>-01, and is ignored");
    }

    options.hooks.cuda.check_command(&command[0]);
    let mut program = Command::new(&command[0]);
    program.args(&command[1..]).envs(options.hooks.variables(Some(run_dir.path()))?).env(config::RUN_ID, &run_id);
    let mut program = match signals.spawn(&mut program) {
        Ok(program) => program,
        Err(error) => {
            say(format_args!("cannot run {:?}: {error}", command[0]));
            return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    let monitor = runtime.block_on(async { options.sampling.monitor(&channel) });
    let watcher = Arc::new(Watcher { pid: program.id(), monitor: Some(monitor.clone()), ..Watcher::default() });
    let mut own = Shipper::new(run_dir.path().to_owned(), Orphans::Leave, channel.clone(), watcher.clone());
    let mut orphans = Shipper::new(base, Orphans::OnlyFor(name.clone()), channel, Arc::new(()));
    let (has_ended, ended) = tokio::sync::oneshot::channel::<()>();
    let patience = options.drain.drain_timeout;
    let shipping = runtime.spawn(async move {
        let ship_own = async {
            tokio::select! { _ = own.watch() => {}, _ = ended => {} }
            let _ = tokio::time::timeout(patience, own.drain()).await;
        };
        let ship_orphans = tokio::time::timeout(patience, orphans.drain_dead());
        let _ = tokio::join!(ship_own, ship_orphans);
        monitor.stop(patience).await;
        own.remaining()
    });

    let status = signals.wait(&mut program)?;
    watcher.note_exit(status);
    drop(has_ended);
    let unshipped = runtime.block_on(shipping).unwrap_or(0);
    match rank.map(|rank| rank.number) {
        None => report(&locked(&watcher.summary), &format!("run {run_id} in {name}")),
        Some(0) => {
            report(&locked(&watcher.summary), &format!("that was rank 0; run {run_id} in {name} has every rank"))
        }
        Some(_) => {}
    }
    tell_post_mortems(std::mem::take(&mut locked(&watcher.black_box)), !status.success());
    if unshipped > 0 {
        let dir = run_dir.path().display();
        say(format_args!(
            "{unshipped} of the spools in {dir} are not wholly shipped: their process still runs, or the collector \
             did not answer. The next `launchtrace run`, `ship` or `collector` goes on with them"
        ));
    }
    if let Some(Err(error)) = collector.map(|collector| runtime.block_on(options.drain.stop(collector))) {
        say(format_args!("{error:#}"));
    }
    runtime.shutdown_background();
    drop(run_dir);
    Ok(child::end_like(status))
}

struct Destination {
    /// The collector's address, or the store's folder.
    name: String,
    channel: Channel,
    collector: Option<Collector>,
}

impl Destination {
    async fn open(options: &Options) -> Result<Self> {
        if let Some((endpoint, channel)) = options.remote.endpoint().zip(options.remote.channel()?) {
            return Ok(Self { name: endpoint.to_owned(), channel, collector: None });
        }
        // These variables may be meant for the program, so one that we cannot use must not stop it.
        let forwarding = options.spans.forwarding().unwrap_or_else(|error| {
            say(format_args!("no spans will be sent: {error:#}"));
            None
        });
        let start = |dir: PathBuf| {
            let mut collector = Collector::start(&dir, forwarding.clone())?;
            anyhow::Ok(Self {
                name: dir.display().to_string(),
                channel: collector.local_channel(),
                collector: Some(collector),
            })
        };
        match options.store.dir().and_then(start) {
            Err(error) if options.store.data.is_none() => {
                say(format_args!("using a temporary store, since the usual one cannot be used: {error:#}"));
                start(tempfile::Builder::new().prefix("launchtrace-store-").tempdir()?.keep())
            }
            started => started.context("cannot open the store"),
        }
    }
}

/// Sums up the batches, and tells the shipper how the program ended.
#[derive(Default)]
struct Watcher {
    pid: u32,
    monitor: Option<Arc<Monitor>>,
    summary: Mutex<Summary>,
    black_box: Mutex<BlackBox>,
    exit: Mutex<Option<Exit>>,
    has_exited: Condvar,
}

impl Watcher {
    fn note_exit(&self, status: ExitStatus) {
        *locked(&self.exit) = Some(Exit { ended_ns: now_ns(), code: status.code(), signal: status.signal() });
        self.has_exited.notify_all();
    }
}

impl Observer for Watcher {
    fn annotate(&self, batch: &mut Batch) {
        self.monitor.iter().for_each(|monitor| monitor.annotate(batch));
    }

    fn batch(&self, batch: &Batch) {
        locked(&self.summary).add(batch);
        locked(&self.black_box).add(batch);
    }

    fn exit_of(&self, process: &Process) -> Option<Exit> {
        process.pid.filter(|pid| *pid == self.pid)?;
        *self.has_exited.wait_timeout_while(locked(&self.exit), EXIT_GRACE, |exit| exit.is_none()).ok()?.0
    }
}

fn tell_post_mortems(black_box: BlackBox, has_failed: bool) {
    match black_box.post_mortems(has_failed, tempfile::tempdir) {
        Ok(deaths) => {
            deaths.iter().take(POST_MORTEMS_SHOWN).for_each(|death| _ = write!(std::io::stderr(), "\n{death}"));
            if deaths.len() > POST_MORTEMS_SHOWN {
                say("`launchtrace report` has the post-mortems of more processes");
            }
        }
        Err(error) => say(format_args!("no post-mortem here, but `launchtrace report` may have one: {error:#}")),
    }
}

fn report(summary: &Summary, last_line: &str) {
    if summary.has_processes() {
        let _ = writeln!(std::io::stderr(), "\n{summary}{last_line}");
        return;
    }
    say("nothing was traced. That may be because the program
  - used no GPU, or found no driver: `launchtrace doctor` names the package to install
  - uses an API that has no hook, such as OpenGL
  - calls Level Zero, or an OpenCL loader without layers: try --preload
  - clears its environment, runs as another user, or runs in a container");
}
