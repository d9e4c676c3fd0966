//! Finds the spools in a folder, and ships each that no other shipper has.
//!
//! `run` keeps its spools in a locked subfolder, so that a background collector leaves them alone.
//! If `run` dies, the subfolder is an orphan that a later shipper takes.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use launchtrace_recorder::spool::{self, Spool};
use sha2::{Digest, Sha256};
use tokio::task::{Id, JoinSet};

use crate::shipment::{Observer, Shipment};
use crate::wake::Wake;
use crate::{Channel, checkpoint};

const RUN_PREFIX: &str = "run-";
const SCAN_INTERVAL: Duration = Duration::from_millis(20);

/// One run's own spool folder. It is removed when dropped, if it is empty.
pub struct RunDir {
    path: PathBuf,
    _lock: File,
}

fn run_prefix(destination: &str) -> String {
    format!("{RUN_PREFIX}{}-", hex::encode(&Sha256::digest(destination)[..6]))
}

impl RunDir {
    /// `destination` names the store or collector that the run's records are meant for.
    pub fn create(base: &Path, destination: &str, run_id: &str) -> io::Result<Self> {
        spool::make_private_dir(base)?;
        entries(base).iter().for_each(|other_run| spool::tidy(other_run));
        // The ranks of a job share a run, and each has a folder.
        let name = format!("{}{}-{run_id}", run_prefix(destination), std::process::id());
        let (draft, path) = (base.join(format!("new-{name}")), base.join(name));
        spool::make_private_dir(&draft)?;
        // It is locked before it gets the name that would make it an orphan.
        let lock = File::open(&draft)?;
        lock.lock()?;
        fs::rename(&draft, &path)?;
        Ok(Self { path, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for RunDir {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.path);
    }
}

/// A link to a folder is none.
pub(crate) fn is_run_dir(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(RUN_PREFIX))
        && path.symlink_metadata().is_ok_and(|status| status.is_dir())
}

pub(crate) fn is_held_by_run(dir: &Path) -> bool {
    is_run_dir(dir) && File::open(dir.join(".")).is_ok_and(|dir| dir.try_lock_shared().is_err())
}

/// Which dead runs' subfolders a shipper takes.
pub enum Orphans {
    /// None, only the folder's own spools.
    Leave,
    /// All, and the folder's own spools too.
    Take,
    /// Those meant for this destination, and nothing else.
    OnlyFor(String),
}

pub struct Shipper {
    dir: PathBuf,
    orphans: Orphans,
    channel: Channel,
    observer: Arc<dyn Observer>,
    shipments: JoinSet<io::Result<()>>,
    shipping: HashMap<Id, PathBuf>,
    /// Files that cannot be shipped, and were reported once.
    set_aside: HashSet<PathBuf>,
}

impl Shipper {
    pub fn new(dir: PathBuf, orphans: Orphans, channel: impl Into<Channel>, observer: Arc<dyn Observer>) -> Self {
        spool::survive_truncation();
        let (shipments, shipping, set_aside) = Default::default();
        Self { dir, orphans, channel: channel.into(), observer, shipments, shipping, set_aside }
    }

    /// Ships spools as they appear. It never ends, and can be cancelled without loss.
    pub async fn watch(&mut self) -> std::convert::Infallible {
        let mut wake = None;
        loop {
            // Closing a watch can take tens of milliseconds, which a short run would feel.
            if wake.is_none() && matches!(self.orphans, Orphans::Take) {
                wake = Wake::on_new_files(&self.dir);
            }
            self.scan();
            tokio::time::sleep(SCAN_INTERVAL).await;
            if let Some(wake) = &wake {
                wake.wait().await;
            }
        }
    }

    /// Ends when every spool that it can claim is shipped, which waits for their processes to end.
    pub async fn drain(&mut self) {
        self.ship_while(|_| true).await
    }

    /// Ends when the spools of dead processes are shipped.
    pub async fn drain_dead(&mut self) {
        self.ship_while(|path| !spool::is_alive(path)).await
    }

    async fn ship_while(&mut self, is_awaited: impl Fn(&Path) -> bool) {
        self.scan();
        while self.shipping.values().any(|path| is_awaited(path)) {
            if let Ok(Some(ended)) = tokio::time::timeout(SCAN_INTERVAL, self.shipments.join_next_with_id()).await {
                self.reap(ended);
            }
            self.scan();
        }
    }

    /// The spools that are not yet wholly shipped, or could not be read.
    pub fn remaining(&self) -> usize {
        self.shipping.len() + self.set_aside.len()
    }

    fn scan(&mut self) {
        while let Some(ended) = self.shipments.try_join_next_with_id() {
            self.reap(ended);
        }
        let (takes_own, prefix) = match &self.orphans {
            Orphans::Leave => (true, None),
            Orphans::Take => (true, Some(RUN_PREFIX.to_owned())),
            Orphans::OnlyFor(destination) => (false, Some(run_prefix(destination))),
        };
        let is_wanted_run = |path: &Path| {
            path.file_name()
                .zip(prefix.as_ref())
                .is_some_and(|(name, prefix)| name.to_string_lossy().starts_with(prefix) && is_run_dir(path))
        };
        let claimed: HashSet<_> = self.shipping.values().cloned().collect();
        for path in entries(&self.dir) {
            let files = match is_wanted_run(&path) {
                true if is_held_by_run(&path) || fs::remove_dir(&path).is_ok() => Vec::new(),
                true => entries(&path),
                false => Vec::from_iter(takes_own.then_some(path)),
            };
            files.into_iter().filter(|file| !claimed.contains(file)).for_each(|file| self.consider(file));
        }
    }

    fn consider(&mut self, path: PathBuf) {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some(checkpoint::EXTENSION) if !path.with_extension(spool::EXTENSION).exists() => _ = fs::remove_file(path),
            Some(spool::UNRECORDED_EXTENSION) if !self.set_aside.contains(&path) => {
                let report = crate::unrecorded::report(path.clone(), self.channel.clone(), self.observer.clone());
                self.shipping.insert(self.shipments.spawn(report).id(), path);
            }
            Some(spool::EXTENSION) if !self.set_aside.contains(&path) => match Spool::claim(&path) {
                Ok(Some(spool)) => {
                    let shipment = Shipment::new(path.clone(), spool, self.channel.clone(), self.observer.clone());
                    self.shipping.insert(self.shipments.spawn(shipment.run()).id(), path);
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => self.set_aside(path, &error),
                _ => {}
            },
            _ => {}
        }
    }

    fn reap(&mut self, ended: Result<(Id, io::Result<()>), tokio::task::JoinError>) {
        let (id, result) = ended.unwrap_or_else(|panic| (panic.id(), Err(io::Error::other(panic.to_string()))));
        if let (Some(path), Err(error)) = (self.shipping.remove(&id), result) {
            self.set_aside(path, &error);
        }
    }

    fn set_aside(&mut self, path: PathBuf, error: &io::Error) {
        tracing::warn!("cannot ship {}: {error}", path.display());
        self.set_aside.insert(path);
    }
}

pub(crate) fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
