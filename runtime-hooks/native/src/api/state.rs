//! What the C API has defined in the spool: its kernels, and each thread's links.

use std::sync::Mutex;

use foldhash::HashMap;
use launchtrace_recorder::{self as recorder, Api, Kernel, KernelId, ProcessLocal, TextId};

use crate::guard::lock;

pub fn kernel(runtime: &str, name: &str) -> KernelId {
    static KERNELS: ProcessLocal<Mutex<HashMap<(String, String), KernelId>>> = ProcessLocal::new();
    let mut kernels = lock(KERNELS.get());
    let id = kernels.entry((runtime.to_owned(), name.to_owned())).or_default();
    if *id == KernelId::NONE {
        *id =
            recorder::kernel(&Kernel { api: Api::Custom, backend: None, name, label: Some(runtime), parameters: &[] });
    }
    *id
}

/// A set of links is used once, so it is not kept with the other texts.
pub fn set_links(traceparents: &str) {
    let mut scope = recorder::scope();
    if scope.links != TextId::NONE {
        recorder::retire_text(scope.links);
    }
    scope.links = if traceparents.is_empty() { TextId::NONE } else { recorder::text(traceparents) };
    recorder::set_scope(scope);
}
