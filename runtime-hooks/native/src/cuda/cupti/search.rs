//! Where the CUPTI that fits a program may be. `launchtrace doctor` compiles this file too.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Names the library, and ends the search.
pub const CUPTI_VARIABLE: &str = "LAUNCHTRACE_CUPTI";
const MAJOR_VERSIONS: [u32; 2] = [13, 12];
const IN_TOOLKIT: [&str; 3] = ["lib64", "lib", "extras/CUPTI/lib64"];
const IN_SITE_PACKAGES: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];

/// The paths to try, best first. `loaded` are the program's libraries, and `driver_major` is the
/// newest major version of CUDA that the driver runs.
///
/// A copy that the program has, or may load later, comes first: a process can hold only one
/// library of each name, and the program's profiler needs its own version.
pub fn candidates(loaded: &[PathBuf], driver_major: u32, variable: impl Fn(&str) -> Option<OsString>) -> Vec<PathBuf> {
    let variable = |name| variable(name).filter(|value| !value.is_empty());
    if let Some(chosen) = variable(CUPTI_VARIABLE) {
        return vec![chosen.into()];
    }
    let named = |prefix: &str| Vec::from_iter(loaded.iter().filter(|path| name_starts_with(path, prefix)));
    let mut majors: Vec<_> = MAJOR_VERSIONS.into_iter().filter(|major| *major <= driver_major).collect();
    majors.sort_by_key(|major| named(&format!("libcudart.so.{major}")).is_empty());

    let runtimes = named("libcudart.so");
    let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable).map(PathBuf::from);
    let on_path = variable("PATH").map(|path| std::env::split_paths(&path).collect::<Vec<_>>()).unwrap_or_default();
    let parents_on_path = || on_path.iter().filter_map(|bin| bin.parent().map(Path::to_owned));
    let is_site = |dir: &&Path| dir.ends_with("site-packages") || dir.ends_with("dist-packages");
    let own_sites = loaded.iter().filter_map(|path| path.ancestors().find(is_site).map(Path::to_owned));
    let toolkits = (runtimes.iter().filter_map(|runtime| Some(runtime.parent()?.parent()?.to_owned())))
        .chain(["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(variable).map(PathBuf::from))
        .chain(parents_on_path().filter(|root| root.join("bin/nvcc").exists()))
        .chain(["/usr/local/cuda".into(), "/opt/cuda".into()]);

    let in_site = |site: PathBuf| IN_SITE_PACKAGES.map(|folder| site.join(folder));
    let folders: Vec<PathBuf> = (own_sites.flat_map(in_site))
        .chain(toolkits.flat_map(|root| IN_TOOLKIT.map(|folder| root.join(folder))))
        // An empty folder leaves the search to the dynamic linker.
        .chain([PathBuf::new()])
        .chain(prefixes.chain(parents_on_path()).flat_map(|prefix| site_packages(&prefix)).flat_map(in_site))
        .collect();

    let mut found: Vec<PathBuf> = named("libcupti").into_iter().cloned().collect();
    for major in majors {
        for path in folders.iter().map(|folder| folder.join(format!("libcupti.so.{major}"))) {
            let is_bare_name = path.parent() == Some(Path::new(""));
            if !found.contains(&path) && (is_bare_name || path.is_absolute() && path.exists()) {
                found.push(path);
            }
        }
    }
    found
}

pub fn name_starts_with(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
    let pythons = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("python3"));
    pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.path().join(name))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_programs_own_wheel_comes_first_in_a_version_that_the_driver_runs() {
        let root = std::env::temp_dir().join(format!("launchtrace-cupti-search-{}", std::process::id()));
        let [wheel_12, wheel_13, toolkit] = [
            "site-packages/nvidia/cuda_cupti/lib/libcupti.so.12",
            "site-packages/nvidia/cu13/lib/libcupti.so.13",
            "toolkit/extras/CUPTI/lib64/libcupti.so.13",
        ]
        .map(|path| {
            let path = root.join(path);
            std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(&path, "")).unwrap();
            path
        });
        let best = |loaded: &[&str], driver_major| {
            let loaded: Vec<_> = loaded.iter().map(|path| root.join(path)).collect();
            candidates(&loaded, driver_major, |name| (name == "CUDA_HOME").then(|| root.join("toolkit").into()))
                .remove(0)
        };
        assert_eq!(best(&[], 13), toolkit);
        assert_eq!(best(&["site-packages/cupy/core.so"], 13), wheel_13);
        assert_eq!(best(&["site-packages/cupy/core.so"], 12), wheel_12);
        assert_eq!(best(&["site-packages/nvidia/cuda_runtime/lib/libcudart.so.12"], 13), wheel_12);
        assert_eq!(best(&["site-packages/cupy/core.so", "own/libcupti.so.13"], 13), root.join("own/libcupti.so.13"));
        std::fs::remove_dir_all(root).unwrap();
    }
}
