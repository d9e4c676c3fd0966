//! Builds the Vulkan test programs, and runs a program on lavapipe, bare or traced.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use crate::support::{Sandbox, python, repository, succeed, text};

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("vulkan");
    std::fs::create_dir_all(&folder).unwrap();
    succeed(Command::new(repository("tests/programs/vulkan/build")).arg(&folder));
    folder
});

/// Synchronisation is checked within command buffers, and between submissions.
const SYNCHRONIZATION_CHECKS: &str = "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT:\
    VALIDATION_CHECK_ENABLE_SYNCHRONIZATION_VALIDATION_QUEUE_SUBMIT";

pub struct Program {
    pub sandbox: Sandbox,
    path: PathBuf,
    arguments: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
}

impl Program {
    /// It runs above the validation layer, which prints its messages on standard output.
    pub fn installed(path: impl AsRef<Path>, arguments: &[&str]) -> Self {
        assert!(Path::new("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json").exists());
        let (sandbox, arguments) = (Sandbox::new(), arguments.iter().map(OsString::from).collect());
        let runtime_dir = sandbox.path("");
        Self { sandbox, path: path.as_ref().into(), arguments, variables: Vec::new() }
            .env("XDG_RUNTIME_DIR", runtime_dir)
            // Unlike `VK_DRIVER_FILES`, this does not make ncnn go round the loader.
            .env("VK_LOADER_DRIVERS_SELECT", "*lvp*")
            .env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
            .env("VK_LAYER_ENABLES", SYNCHRONIZATION_CHECKS)
    }

    /// One of the C programs in `tests/programs/vulkan`.
    pub fn ours(name: &str, arguments: &[&str]) -> Self {
        Self::installed(BUILT.join(name), arguments).env("SHADERS", &*BUILT)
    }

    pub fn scene(name: &str) -> Self {
        Self::ours("scenes", &[name])
    }

    pub fn python(script: &str) -> Self {
        Self::installed(python(), &[repository("tests/programs/vulkan").join(script).to_str().unwrap()])
    }

    /// Puts `layer_below.c` in the validation layer's place.
    pub fn above(self, behaviour: &str) -> Self {
        self.env("VK_LAYER_PATH", &*BUILT)
            .env("VK_INSTANCE_LAYERS", "VK_LAYER_LAUNCHTRACE_below")
            .env("BELOW", behaviour)
    }

    pub fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().into()));
        self
    }

    pub fn bare(&self) -> Command {
        self.completed(self.sandbox.command(&self.path))
    }

    pub fn traced(&self) -> Command {
        self.completed(self.sandbox.run(&[], &self.path))
    }

    /// Traces the program, and checks that it prints what it does alone: the same results, and so
    /// no new message from validation.
    pub fn trace_and_compare(&self) -> String {
        let printed = |output: Output| text(&output.stdout);
        let alone = printed(succeed(&mut self.bare()));
        assert_eq!(printed(succeed(&mut self.traced())), alone);
        assert_eq!(self.lines("SELECT reason FROM gaps"), [""; 0]);
        alone
    }

    /// The rows of a query as CSV, where a null is an empty field.
    pub fn lines(&self, sql: &str) -> Vec<String> {
        self.sandbox.csv_lines(sql)
    }

    pub fn launches(&self, columns: &str) -> Vec<String> {
        self.lines(&format!("SELECT {columns} FROM launches ORDER BY launch_id"))
    }

    /// Of the launch at `index`. The argument is `a`, and its allocation `m`.
    pub fn arguments(&self, index: usize, columns: &str) -> Vec<String> {
        let launch = &self.launches("launch_id")[index];
        self.lines(&format!(
            "SELECT {columns} FROM arguments a LEFT JOIN allocations m USING (process_id, allocation_id)
             WHERE launch_id = {launch} ORDER BY position"
        ))
    }

    fn completed(&self, mut command: Command) -> Command {
        command.args(&self.arguments).envs(self.variables.iter().cloned());
        command.env_remove("VK_DRIVER_FILES").env_remove("VK_ICD_FILENAMES");
        command
    }
}
