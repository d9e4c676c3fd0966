//! The texts of every hook, each written to the spool once.

use std::sync::Mutex;

use foldhash::HashMap;
use launchtrace_recorder::{self as recorder, ProcessLocal, TextId};

use crate::guard::lock;

/// A program may put a request's id in each range's name, so old names are forgotten.
const GENERATION_BYTES: usize = 512 << 10;

#[derive(Default)]
struct Names {
    texts: HashMap<Box<str>, TextId>,
    text_bytes: usize,
    /// The generation before, which another thread may have looked up and not yet used.
    old_texts: Vec<TextId>,
}

static NAMES: ProcessLocal<Mutex<Names>> = ProcessLocal::new();

/// The id is to be used at once and not kept, since old texts are retired.
pub fn text(text: &str) -> TextId {
    let names = &mut *lock(NAMES.get());
    if let Some(id) = names.texts.get(text) {
        return *id;
    }
    if names.text_bytes > GENERATION_BYTES {
        names.old_texts.drain(..).for_each(recorder::retire_text);
        names.old_texts.extend(names.texts.drain().map(|(_, id)| id));
        names.text_bytes = 0;
    }
    let id = recorder::text(text);
    if id != TextId::NONE {
        names.text_bytes += text.len() + size_of::<(Box<str>, TextId)>();
        names.texts.insert(text.into(), id);
    }
    id
}
