//! Facts about wgpu's own objects, kept beside them instead of in a wrapper.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use super::lock;

pub(crate) struct Notes<Object, Note>(Mutex<Table<Object, Note>>);

struct Table<Object, Note> {
    /// By address, which the weak reference keeps from being reused.
    notes: HashMap<usize, (Weak<Object>, Arc<Note>)>,
    /// The length at which the notes of dead objects are next dropped.
    sweep_at: usize,
}

impl<Object, Note> Default for Notes<Object, Note> {
    fn default() -> Self {
        Self(Mutex::new(Table { notes: HashMap::new(), sweep_at: 0 }))
    }
}

impl<Object, Note> Notes<Object, Note> {
    pub(crate) fn insert(&self, object: Option<Arc<Object>>, note: Note) {
        let Some(object) = object else { return };
        let mut table = lock(&self.0);
        if table.notes.len() >= table.sweep_at {
            table.notes.retain(|_, (object, _)| object.strong_count() > 0);
            table.sweep_at = 2 * table.notes.len();
        }
        table.notes.insert(Arc::as_ptr(&object).addr(), (Arc::downgrade(&object), Arc::new(note)));
    }

    pub(crate) fn get(&self, object: Option<Arc<Object>>) -> Option<Arc<Note>> {
        let address = Arc::as_ptr(&object?).addr();
        lock(&self.0).notes.get(&address).map(|(_, note)| note.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_go_with_their_objects() {
        let notes = Notes::default();
        let kept = Arc::new(0);
        notes.insert(Some(kept.clone()), "kept");
        (0..1000).for_each(|number| notes.insert(Some(Arc::new(number)), "passing"));
        assert_eq!(notes.get(Some(kept)).as_deref(), Some(&"kept"));
        assert_eq!(notes.get(Some(Arc::new(1))), None);
        assert!(lock(&notes.0).notes.len() <= 3);
    }
}
