//! The embedded liblaunchtrace.so, and where it is unpacked.

use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sys::statvfs::{FsFlags, statvfs};

const BYTES: &[u8] = include_bytes!(env!("HOOK_LIBRARY_PATH"));

/// Unpacks it into the user's cache, or with no usable home into the temporary folder.
pub fn unpacked() -> Result<PathBuf> {
    let cache = dirs::cache_dir().context("there is no home folder").and_then(|dir| unpack(&dir.join("launchtrace")));
    cache.or_else(|in_cache| {
        let temporary = std::env::temp_dir().join(format!("launchtrace-{}", nix::unistd::geteuid()));
        unpack(&temporary).with_context(|| format!("cannot unpack liblaunchtrace.so: {in_cache:#}; and"))
    })
}

fn unpack(base: &Path) -> Result<PathBuf> {
    let dir = base.join(env!("HOOK_LIBRARY_HASH"));
    let path = dir.join("liblaunchtrace.so");
    let write = || {
        ensure!(!path.to_string_lossy().contains([':', ' ']), "loaders split a path at a colon or a space");
        std::fs::DirBuilder::new().recursive(true).mode(0o755).create(&dir)?;
        ensure!(base.symlink_metadata()?.uid() == nix::unistd::geteuid().as_raw(), "it belongs to another user");
        ensure!(!statvfs(&dir)?.flags().contains(FsFlags::ST_NOEXEC), "it is mounted noexec");
        if !std::fs::read(&path).is_ok_and(|found| found == BYTES) {
            // A rename leaves alone the programs that have the old file mapped.
            let mut draft = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempfile_in(&dir)?;
            draft.write_all(BYTES)?;
            draft.persist(&path)?;
        }
        Ok(())
    };
    write().with_context(|| base.display().to_string()).map(|()| path)
}
