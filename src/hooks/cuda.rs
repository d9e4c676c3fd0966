//! The variables that make the CUDA driver and NVTX load the hook.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::say;

const DRIVER_INJECTION: &str = "CUDA_INJECTION64_PATH";
const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";
const GRAPHS: &str = "LAUNCHTRACE_GRAPHS";
/// NVIDIA's tools that put their own library in the hook's place.
const TOOLS: [&str; 3] = ["nsys", "ncu", "compute-sanitizer"];

#[derive(clap::Args)]
pub struct Cuda {
    /// What to time of a CUDA graph: each replay, or at a cost each of its nodes [default: replays]
    #[arg(long, env = GRAPHS, value_name = "WHAT", value_parser = ["replays", "nodes"])]
    graphs: Option<String>,
}

impl Cuda {
    /// Each variable holds one library, so another tool's is left in place.
    pub fn variables(&self, library: &Path) -> Vec<(&'static str, OsString)> {
        let other_tool = |variable| {
            let named = std::env::var_os(variable).map(PathBuf::from);
            named.filter(|path| path.file_name().is_some_and(|name| Some(name) != library.file_name()))
        };
        if let Some(tool) = other_tool(DRIVER_INJECTION) {
            say(format_args!("CUDA is not traced: {DRIVER_INJECTION} names another tool, {}", tool.display()));
            return Vec::new();
        }
        let injections = [DRIVER_INJECTION, NVTX_INJECTION].into_iter().filter(|name| other_tool(name).is_none());
        let graphs = self.graphs.as_ref().map(|what| (GRAPHS, what.into()));
        injections.map(|name| (name, library.into())).chain(graphs).collect()
    }

    /// The hook cannot say that it was displaced, since it is then never loaded.
    pub fn check_command(&self, command: &OsStr) {
        if let Some(tool) = TOOLS.into_iter().find(|tool| Path::new(command).ends_with(tool)) {
            say(format_args!("CUDA is not traced: {tool} takes the driver's one place for a tool"));
        }
    }
}
