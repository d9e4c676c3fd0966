//! `launchtrace doctor`

mod cuda;
mod opencl;
pub mod self_test;
mod vulkan;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use launchtrace_analysis::text::{bytes, printable};
use launchtrace_recorder::{config, spool};

use crate::options;

#[derive(clap::Args)]
pub struct Args {
    /// Also launch a known kernel on each API that is here, and check its row
    #[arg(long)]
    self_test: bool,
    #[command(flatten)]
    store: options::Store,
    #[command(flatten)]
    spool: options::SpoolDir,
    #[command(flatten)]
    spans: options::Spans,
}

/// It fails if no API can be traced, or if any could not be recorded.
pub fn run(args: Args) -> Result<ExitCode> {
    let apis = [
        ("CUDA", cuda::devices()),
        ("OpenCL", opencl::devices()),
        ("Vulkan", vulkan::devices()),
        #[cfg(feature = "demo")]
        ("wgpu", wgpu_adapters()),
    ];
    let mut needs = vec![
        ("hook", crate::library::unpacked().map(|path| vec![path.display().to_string()])),
        ("spools", spool_room(&args.spool)),
        ("store", args.store.dir().map(|dir| vec![dir.display().to_string()])),
        ("spans", span_destination(&args.spans)),
    ];
    if args.self_test {
        needs.extend(self_test::verdicts().map(|verdict| ("test", verdict)));
    }
    for (name, found) in apis.iter().chain(&needs) {
        let (verdict, lines) = match found {
            Ok(lines) => ("ok", lines.clone()),
            Err(error) => (if *name == "test" { "FAILED" } else { "missing" }, vec![format!("{error:#}")]),
        };
        for line in lines {
            writeln!(std::io::stdout(), "{name:7} {verdict:8} {}", printable(&line))?;
        }
    }
    let is_usable = apis.iter().any(|(_, found)| found.is_ok()) && needs.iter().all(|(_, found)| found.is_ok());
    Ok(if is_usable { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[cfg(feature = "demo")]
fn wgpu_adapters() -> Result<Vec<String>> {
    let adapters = Some(crate::demo_program::adapters()).filter(|adapters| !adapters.is_empty());
    adapters.context("no adapter: install your GPU's Vulkan driver, or without a GPU `apt install mesa-vulkan-drivers`")
}

fn spool_room(spool: &options::SpoolDir) -> Result<Vec<String>> {
    let dir = spool.dir()?;
    let remedy = || format!("cannot use {}; name another folder with --spool-dir", dir.display());
    spool::make_private_dir(&dir).and_then(|()| tempfile::tempfile_in(&dir)).with_context(remedy)?;
    let space = nix::sys::statvfs::statvfs(&dir)?;
    let free = space.blocks_available() * space.fragment_size();
    anyhow::ensure!(free >= config::MIN_SPOOL_BYTES, "{} is full", dir.display());
    Ok(vec![format!("{}, {} free; a process takes {}", dir.display(), bytes(free), bytes(config::DEFAULT_SPOOL_BYTES))])
}

fn span_destination(spans: &options::Spans) -> Result<Vec<String>> {
    let nowhere = "not sent; set OTEL_EXPORTER_OTLP_ENDPOINT to send them";
    Ok(vec![spans.forwarding()?.map_or(nowhere.into(), |forwarding| format!("sent to {forwarding}"))])
}
