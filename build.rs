//! Builds liblaunchtrace.so for the command to embed, since `cargo install` installs only executables.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use sha2::{Digest, Sha256};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for input in ["runtime-hooks/native", "runtime-hooks/recorder"] {
        println!("cargo::rerun-if-changed={input}");
    }
    // The outer cargo holds the lock on its own target folder.
    let (target, target_dir) = (env::var("TARGET")?, PathBuf::from(env::var("OUT_DIR")?).join("hook"));
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--package", "launchtrace-native", "--profile", "hook", "--target", &target, "--target-dir"])
        .arg(&target_dir)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()?;
    if !status.success() {
        return Err("liblaunchtrace.so did not build".into());
    }
    let library = target_dir.join(target).join("hook/liblaunchtrace.so");
    println!("cargo::rustc-env=HOOK_LIBRARY_PATH={}", library.display());
    println!("cargo::rustc-env=HOOK_LIBRARY_HASH={}", hex::encode(&Sha256::digest(std::fs::read(library)?)[..8]));
    Ok(())
}
