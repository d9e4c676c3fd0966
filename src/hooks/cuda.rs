//! The variables that make the CUDA driver, NVTX and NCCL load the hook.

#[path = "../../runtime-hooks/native/src/cuda/core_dumps.rs"]
mod core_dumps;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use launchtrace_recorder::config::FAULTS;

use crate::say;

const DRIVER_INJECTION: &str = "CUDA_INJECTION64_PATH";
const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";
const NCCL_PLUGIN: &str = "NCCL_PROFILER_PLUGIN";
const MODE: &str = "LAUNCHTRACE_CUDA";
const INTERCEPT: &str = "intercept";
const GRAPHS: &str = "LAUNCHTRACE_GRAPHS";
const COUNTERS: &str = "LAUNCHTRACE_KERNEL_COUNTERS";
/// NVIDIA's tools that put their own library in the hook's place.
const TOOLS: [&str; 3] = ["nsys", "ncu", "compute-sanitizer"];

#[derive(clap::Args)]
pub struct Cuda {
    /// How to trace CUDA. `cupti` times every kernel. `intercept` has less overhead, and times only graph
    /// replays [default: cupti]
    #[arg(long = "cuda", env = MODE, value_name = "MODE", value_parser = ["cupti", INTERCEPT])]
    mode: Option<String>,
    /// What to time in a CUDA graph. `nodes` times each kernel, and adds about a third to a replay [default: replays]
    #[arg(long, env = GRAPHS, value_name = "WHAT", value_parser = ["replays", "nodes"])]
    graphs: Option<String>,
    /// How far to narrow down a CUDA fault. `near` gives 16 launches or one graph replay. `exact` gives the one
    /// kernel, but keeps kernels from overlapping [default: near]
    #[arg(long, env = FAULTS, value_name = "HOW", value_parser = ["near", "exact"])]
    faults: Option<String>,
    /// Record how busy the tensor cores and the memory were during each long CUDA kernel. It needs the right to
    /// profile the GPU
    #[arg(long, env = COUNTERS, value_parser = BoolishValueParser::new())]
    kernel_counters: bool,
}

impl Cuda {
    /// Then the library must be preloaded, and leaves the driver's place for a tool to others.
    pub fn intercepts(&self) -> bool {
        self.asks_to_intercept() || core_dumps::variable_that_asks().is_some()
    }

    pub fn times_nodes(&self) -> bool {
        self.graphs.as_deref() == Some("nodes")
    }

    fn asks_to_intercept(&self) -> bool {
        self.mode.as_deref() == Some(INTERCEPT)
    }

    /// Each variable holds one library, so another tool's is left in place.
    pub fn variables(&self, library: &Path) -> Result<Vec<(&'static str, OsString)>> {
        let settings = self.settings()?;
        let named = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.file_name().is_some());
        let other_tool = |variable| named(variable).filter(|path| path.file_name() != library.file_name());
        if let Some(tool) = other_tool(DRIVER_INJECTION).filter(|_| !self.intercepts()) {
            say(format_args!("CUDA is not traced: {DRIVER_INJECTION} names another tool, {}", tool.display()));
            return Ok(Vec::new());
        }
        // Beside the preloaded library, another copy of it would intercept each call again.
        let names_library = !self.intercepts() || named(DRIVER_INJECTION).is_some();
        let injections = names_library.then_some(DRIVER_INJECTION).into_iter().chain([NVTX_INJECTION]);
        let injections = injections.chain((!has_default_nccl_plugin()).then_some(NCCL_PLUGIN));
        let injections = injections.filter(|variable| other_tool(variable).is_none());
        let faults = self.faults.as_ref().map(|how| (FAULTS, how.into()));
        Ok(injections.map(|name| (name, library.into())).chain(settings).chain(faults).collect())
    }

    fn settings(&self) -> Result<Vec<(&'static str, OsString)>> {
        ensure!(
            !(self.asks_to_intercept() && self.times_nodes()),
            "--graphs nodes needs CUPTI, which --cuda intercept does without"
        );
        ensure!(
            !(self.asks_to_intercept() && self.kernel_counters),
            "--kernel-counters needs CUPTI, which --cuda intercept does without"
        );
        if let Some(variable) = core_dumps::variable_that_asks().filter(|_| !self.asks_to_intercept()) {
            say(format_args!(
                "{variable} is set and CUPTI would turn core dumps off, so CUDA is traced as under --cuda intercept"
            ));
            return Ok(vec![(MODE, INTERCEPT.into()), (GRAPHS, "replays".into())]);
        }
        let settings =
            [(MODE, &self.mode), (GRAPHS, &self.graphs), (COUNTERS, &self.kernel_counters.then(|| "1".into()))];
        Ok(settings.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?.into()))).collect())
    }

    /// The hook cannot say that it was displaced, since it is then never loaded.
    pub fn check_command(&self, command: &OsStr) {
        let tool = TOOLS.into_iter().find(|tool| Path::new(command).ends_with(tool));
        if let Some(tool) = tool.filter(|_| !self.intercepts()) {
            say(format_args!("CUDA is not traced: the driver loads only one tool, and {tool} takes that place"));
        }
    }
}

/// NCCL takes one plugin, and looks for this one unless another is named.
fn has_default_nccl_plugin() -> bool {
    let searched = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    std::env::split_paths(&searched).any(|folder| folder.join("libnccl-profiler.so").exists())
}
