//! `launchtrace env`

use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;

use crate::{hooks, options};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    spool: options::SpoolDir,
    #[command(flatten)]
    hooks: hooks::Hooks,
}

pub fn run(args: Args) -> Result<()> {
    let spool_dir = args.spool.spool_dir.is_some().then(|| args.spool.dir()).transpose()?;
    for (name, value) in args.hooks.variables(spool_dir.as_deref())? {
        let value = shlex::bytes::try_quote(value.as_bytes())?;
        std::io::stdout().write_all(&[b"export ", name.as_bytes(), b"=", &value, b"\n"].concat())?;
    }
    Ok(())
}
