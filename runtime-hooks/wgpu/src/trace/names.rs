//! Writes each label and kernel to the spool once.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use launchtrace_recorder::{self as recorder, Api, KernelId, ProcessLocal, TextId};

use super::kernel::Signature;
use super::lock;

/// A program that numbers its labels must not make these tables grow for ever.
const MAX_REMEMBERED: usize = 4096;

type Table<K, V> = ProcessLocal<Mutex<HashMap<K, V>>>;

static TEXTS: Table<String, TextId> = ProcessLocal::new();
static LABELS: Table<String, Option<Arc<Label>>> = ProcessLocal::new();
static KERNELS: Table<(Signature, Option<Api>), KernelId> = ProcessLocal::new();

/// A pass's label. The shipper may forget it once the table and every command buffer have.
#[derive(PartialEq, Eq)]
pub(super) struct Label(pub(super) TextId);

impl Drop for Label {
    fn drop(&mut self) {
        recorder::retire_text(self.0);
    }
}

pub(super) fn label(text: &str) -> Option<Arc<Label>> {
    let known = lock(LABELS.get()).get(text).cloned();
    known.unwrap_or_else(|| {
        let id = Some(recorder::text(text)).filter(|id| *id != TextId::NONE);
        remember(&LABELS, text.to_owned(), id.map(|id| Arc::new(Label(id))))
    })
}

/// For the few names of calls and errors, which are never retired.
pub(super) fn text(text: &str) -> TextId {
    let known = lock(TEXTS.get()).get(text).copied();
    known.unwrap_or_else(|| remember(&TEXTS, text.to_owned(), recorder::text(text)))
}

pub(super) fn kernel(signature: &Signature, backend: Option<Api>) -> KernelId {
    let key = (signature.clone(), backend);
    let known = lock(KERNELS.get()).get(&key).copied();
    known.unwrap_or_else(|| remember(&KERNELS, key, signature.define(backend)))
}

fn remember<K: Eq + Hash + Send, V: Clone + Default + Eq + Send>(table: &Table<K, V>, key: K, id: V) -> V {
    let mut table = lock(table.get());
    if table.len() >= MAX_REMEMBERED {
        table.clear();
    }
    // The default id means that the spool had no room, and next time it may.
    if id != V::default() {
        table.insert(key, id.clone());
    }
    id
}
