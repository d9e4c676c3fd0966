//! Builds the OpenCL test programs, and runs a program bare or traced.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crate::support::{Collector, Sandbox, eventually, python, repository, succeed, text};

/// How the hook gets into the program.
#[derive(Clone, Copy, Debug)]
pub enum Way {
    /// `launchtrace run`
    Layer,
    /// `LD_PRELOAD` and nothing else, with a collector in the background.
    Preload,
    /// `launchtrace run --preload`
    Both,
}

/// A command line, which runs on PoCL unless it is moved to the double.
pub struct Program {
    sandbox: Sandbox,
    path: PathBuf,
    arguments: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
}

pub struct Trace {
    sandbox: Sandbox,
    pub output: Output,
}

impl Program {
    pub fn installed(path: impl AsRef<Path>, arguments: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        let vendors = sandbox.path("vendors");
        fs::create_dir(&vendors).unwrap();
        fs::copy("/etc/OpenCL/vendors/pocl.icd", vendors.join("only.icd")).expect("pocl-opencl-icd is installed");
        let arguments = arguments.iter().map(OsString::from).collect();
        Self { sandbox, path: path.as_ref().into(), arguments, variables: vec![("OCL_ICD_VENDORS", vendors.into())] }
    }

    /// `name.c` of `tests/programs/opencl`.
    pub fn ours(name: &str, arguments: &[&str]) -> Self {
        let program = Self::installed(name, arguments);
        let libraries: &[&str] = if name == "saxpy" { &["-lclblast", "-lOpenCL"] } else { &["-lOpenCL"] };
        Self { path: program.compile(name, libraries), ..program }
    }

    pub fn python(script: &str) -> Self {
        Self::installed(python(), &[repository("tests/programs/opencl").join(script).to_str().unwrap()])
    }

    pub fn on_double(self) -> Self {
        let driver = self.compile("driver_double", &["-shared", "-fPIC"]);
        fs::write(self.scratch("vendors/only.icd"), format!("{}\n", driver.display())).unwrap();
        self
    }

    pub fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().into()));
        self
    }

    /// A path that lasts as long as the program or its trace.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.sandbox.path(name)
    }

    pub fn trace(self, way: Way) -> Trace {
        let output = match way {
            Way::Layer => self.under_run(&[]).output().unwrap(),
            Way::Both => self.under_run(&["--preload"]).output().unwrap(),
            Way::Preload => {
                let collector = Collector::start(&self.sandbox);
                let output = self.bare().env("LD_PRELOAD", self.sandbox.hook_library()).output().unwrap();
                // It ships the spools of ended processes before it stops.
                collector.stop();
                output
            }
        };
        Trace { sandbox: self.sandbox, output }
    }

    /// Traces the program, and checks that it prints and ends as it does alone.
    pub fn trace_and_compare(self, way: Way) -> Trace {
        let alone = self.bare().output().unwrap();
        assert!(alone.status.code().is_some_and(|code| code != FAILED_CHECK), "{}", describe(&alone));
        let trace = self.trace(way);
        assert_eq!(text(&trace.output.stdout), text(&alone.stdout), "{way:?}: {}", describe(&trace.output));
        assert_eq!(trace.output.status, alone.status, "{way:?}: {}", describe(&trace.output));
        trace
    }

    /// Keeps a program that reads its input waiting, until `sql` gives `expected`.
    pub fn trace_until(self, sql: &str, expected: &str) {
        let mut child = self.under_run(&[]).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        eventually(sql, || {
            assert!(child.try_wait().unwrap().is_none(), "the program ended early");
            (self.scratch("store").exists() && self.sandbox.csv_lines(sql) == [expected]).then_some(())
        });
        drop(child.stdin.take());
        child.wait().unwrap();
    }

    /// Each launch of an untraced run, as `witness.c` saw it.
    pub fn witnessed_launches(self) -> Vec<String> {
        let (witness, log) = (self.compile("witness", &["-shared", "-fPIC", "-ldl"]), self.scratch("witness.log"));
        succeed(self.bare().env("LD_PRELOAD", witness).env("WITNESS_LOG", &log));
        fs::read_to_string(log).unwrap().lines().map(|line| line.replace(' ', ",")).collect()
    }

    fn bare(&self) -> Command {
        self.completed(self.sandbox.command(&self.path))
    }

    fn under_run(&self, options: &[&str]) -> Command {
        self.completed(self.sandbox.run(options, &self.path))
    }

    fn completed(&self, mut command: Command) -> Command {
        command.args(&self.arguments).envs(self.variables.iter().cloned()).env_remove("OCL_ICD_FILENAMES");
        command
    }

    fn compile(&self, name: &str, options: &[&str]) -> PathBuf {
        self.sandbox.compile(&format!("opencl/{name}.c"), options)
    }
}

impl Trace {
    /// The rows of a query as CSV, where a null is an empty field.
    pub fn lines(&self, sql: &str) -> Vec<String> {
        self.sandbox.csv_lines(sql)
    }
}

/// The exit status of `REQUIRE` in `common.h`.
const FAILED_CHECK: i32 = 99;

fn describe(output: &Output) -> String {
    format!("{}\n{}", output.status, text(&output.stderr))
}
