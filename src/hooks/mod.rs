//! The environment that hooks a program.

mod cuda;
mod sycl;
mod vulkan;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use launchtrace_recorder::config::{self, ArgumentDetail};

#[derive(clap::Args)]
pub struct Hooks {
    /// A name for the run
    #[arg(long, env = config::RUN, value_name = "NAME")]
    run: Option<String>,
    /// How much of each argument to record: none, metadata or values [default: values]
    #[arg(long, env = config::ARGS, value_name = "DETAIL")]
    args: Option<ArgumentDetail>,
    /// The size of each process's spool [default: 16MiB]
    #[arg(long, env = config::SPOOL_SIZE, value_name = "SIZE", value_parser = config::parse_size)]
    spool_size: Option<u64>,
    /// When the spool is full, make the program wait, and drop nothing
    #[arg(long, env = config::LOSSLESS, value_parser = BoolishValueParser::new())]
    lossless: bool,
    /// Also put the hook in LD_PRELOAD, for Level Zero, or an OpenCL loader that has no layers
    #[arg(long)]
    preload: bool,
    #[command(flatten)]
    pub cuda: cuda::Cuda,
    #[command(flatten)]
    sycl: sycl::Sycl,
}

/// The variables that list libraries to load, separated by colons.
const LOADER_LISTS: &[&str] = &["OPENCL_LAYERS", "OMP_TOOL_LIBRARIES"];

impl Hooks {
    pub fn variables(&self, spool_dir: Option<&Path>) -> Result<Vec<(&'static str, OsString)>> {
        self.variables_for(&crate::library::unpacked()?, spool_dir)
    }

    pub fn variables_for(&self, library: &Path, spool_dir: Option<&Path>) -> Result<Vec<(&'static str, OsString)>> {
        let is_preloaded = self.preload || self.cuda.intercepts();
        let lists = LOADER_LISTS.iter().copied().chain(is_preloaded.then_some("LD_PRELOAD"));
        let mut variables = Vec::from_iter(lists.map(|name| with_entry(name, b':', library)));
        variables.extend(self.cuda.variables(library)?);
        variables.extend(self.sycl.variables(library));
        variables.push(vulkan::variable(library)?);
        // Some versions of rocprofiler-sdk drop the last of several tools unless a colon follows it.
        let (name, mut amd_tools) = with_entry("ROCP_TOOL_LIBRARIES", b':', library);
        amd_tools.push(if amd_tools == library { "" } else { ":" });
        variables.push((name, amd_tools));
        let settings = [
            ("ZE_ENABLE_TRACING_LAYER", Some("1".into())),
            (config::LIBRARY, Some(library.into())),
            (config::SPOOL_DIR, spool_dir.map(OsString::from)),
            (config::RUN, self.run.as_ref().map(OsString::from)),
            (config::ARGS, self.args.map(|detail| detail.name().into())),
            (config::SPOOL_SIZE, self.spool_size.map(|bytes| bytes.to_string().into())),
            (config::LOSSLESS, self.lossless.then(|| "1".into())),
        ];
        variables.extend(settings.into_iter().filter_map(|(name, value)| Some((name, value?))));
        Ok(variables)
    }
}

/// The user's list, with `entry` last and in place of any other copy of it.
fn with_entry(variable: &'static str, separator: u8, entry: &Path) -> (&'static str, OsString) {
    let list = std::env::var_os(variable).unwrap_or_default();
    let is_foreign =
        |other: &&[u8]| !other.is_empty() && Path::new(OsStr::from_bytes(other)).file_name() != entry.file_name();
    let entries =
        list.as_bytes().split(|byte| *byte == separator).filter(is_foreign).chain([entry.as_os_str().as_bytes()]);
    (variable, OsString::from_vec(Vec::from_iter(entries).join(&separator)))
}
