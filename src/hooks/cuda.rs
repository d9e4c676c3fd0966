//! The variables that make the CUDA driver and NVTX load the hook.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::say;

const DRIVER_INJECTION: &str = "CUDA_INJECTION64_PATH";
const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";
const MODE: &str = "LAUNCHTRACE_CUDA";
const GRAPHS: &str = "LAUNCHTRACE_GRAPHS";
/// NVIDIA's tools that put their own library in the hook's place.
const TOOLS: [&str; 3] = ["nsys", "ncu", "compute-sanitizer"];

#[derive(clap::Args)]
pub struct Cuda {
    /// How to see CUDA: by CUPTI, which times all work, or by intercepting the driver's calls, which
    /// costs less and times only graphs' replays [default: cupti]
    #[arg(long = "cuda", env = MODE, value_name = "MODE", value_parser = ["cupti", "intercept"])]
    mode: Option<String>,
    /// What to time of a CUDA graph: each replay, or at a cost each of its nodes [default: replays]
    #[arg(long, env = GRAPHS, value_name = "WHAT", value_parser = ["replays", "nodes"])]
    graphs: Option<String>,
}

impl Cuda {
    /// Then the library must be preloaded, and leaves the driver's place for a tool to others.
    pub fn intercepts(&self) -> bool {
        self.mode.as_deref() == Some("intercept")
    }

    /// Each variable holds one library, so another tool's is left in place.
    pub fn variables(&self, library: &Path) -> Result<Vec<(&'static str, OsString)>> {
        let times_nodes = self.graphs.as_deref() == Some("nodes");
        ensure!(!(self.intercepts() && times_nodes), "--graphs nodes needs CUPTI, which --cuda intercept does without");
        let other_tool = |variable| {
            let named = std::env::var_os(variable).map(PathBuf::from);
            named.filter(|path| path.file_name().is_some_and(|name| Some(name) != library.file_name()))
        };
        let driver_injection = (!self.intercepts()).then_some(DRIVER_INJECTION);
        if let Some(tool) = driver_injection.and_then(other_tool) {
            say(format_args!("CUDA is not traced: {DRIVER_INJECTION} names another tool, {}", tool.display()));
            return Ok(Vec::new());
        }
        let injections =
            driver_injection.into_iter().chain(other_tool(NVTX_INJECTION).is_none().then_some(NVTX_INJECTION));
        let settings = [(MODE, &self.mode), (GRAPHS, &self.graphs)];
        let settings = settings.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?.into())));
        Ok(injections.map(|name| (name, library.into())).chain(settings).collect())
    }

    /// The hook cannot say that it was displaced, since it is then never loaded.
    pub fn check_command(&self, command: &OsStr) {
        let tool = TOOLS.into_iter().find(|tool| Path::new(command).ends_with(tool));
        if let Some(tool) = tool.filter(|_| !self.intercepts()) {
            say(format_args!("CUDA is not traced: {tool} takes the driver's one place for a tool"));
        }
    }
}
