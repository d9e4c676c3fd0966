//! The texts, kernels and queues that a process has defined.

use foldhash::HashMap;
use launchtrace_proto::v1;
use launchtrace_recorder::{self as recorder, KernelId, QueueId, ScalarType, TextId};
use serde::{Deserialize, Serialize};

use super::signature;

/// Demangling can grow a name without bound.
const MAX_DEMANGLED_BYTES: usize = recorder::record::MAX_TEXT_BYTES;

#[derive(Default, Serialize, Deserialize)]
pub struct Names {
    texts: HashMap<u32, String>,
    kernels: HashMap<u32, Kernel>,
    /// Each queue's device and context.
    queues: HashMap<u32, (u32, u32)>,
}

#[derive(Serialize, Deserialize)]
pub struct Kernel {
    name: String,
    api: String,
    backend: String,
    label: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Parameter {
    name: String,
    type_name: String,
    scalar: Option<(u8, u8)>,
    group: Option<u32>,
    binding: Option<u32>,
}

pub fn owned(text: Option<&str>) -> String {
    text.unwrap_or_default().to_owned()
}

impl Names {
    pub fn define_text(&mut self, id: TextId, text: &str) {
        self.texts.insert(id.0, text.to_owned());
    }

    pub fn define_kernel(
        &mut self,
        id: KernelId,
        kernel: &recorder::Kernel<'_>,
        parameters: &[recorder::Parameter<'_>],
    ) {
        let parameter = |parameter: &recorder::Parameter<'_>| Parameter {
            name: owned(parameter.name),
            type_name: owned(parameter.type_name),
            scalar: parameter.scalar.map(|(element, lanes)| (element as u8, lanes)),
            group: parameter.group,
            binding: parameter.binding,
        };
        let mut defined = Kernel {
            name: demangled(kernel.name).unwrap_or_else(|| kernel.name.to_owned()),
            api: kernel.api.name().to_owned(),
            backend: owned(kernel.backend.map(recorder::Api::name)),
            label: owned(kernel.label),
            parameters: parameters.iter().map(parameter).collect(),
        };
        defined.take_types_from_name();
        self.kernels.insert(id.0, defined);
    }

    pub fn define_queue(&mut self, id: QueueId, queue: &recorder::Queue<'_>) {
        self.queues.insert(id.0, (queue.device.0, queue.context.0));
    }

    pub fn forget_text(&mut self, id: TextId) {
        self.texts.remove(&id.0);
    }

    pub fn text(&self, id: TextId) -> &str {
        self.texts.get(&id.0).map_or("", String::as_str)
    }

    pub fn kernel(&self, id: KernelId) -> Option<&Kernel> {
        self.kernels.get(&id.0)
    }

    pub fn device_and_context(&self, queue: QueueId) -> (u32, u32) {
        self.queues.get(&queue.0).copied().unwrap_or_default()
    }
}

impl Kernel {
    /// Only where the name lists as many parameters as the hook did, so that none is misplaced.
    fn take_types_from_name(&mut self) {
        let types = signature::parameter_types(&self.name).filter(|types| types.len() == self.parameters.len());
        for (parameter, spelling) in self.parameters.iter_mut().zip(types.unwrap_or_default()) {
            if parameter.type_name.is_empty() && parameter.scalar.is_none() {
                parameter.type_name = spelling.to_owned();
                parameter.scalar = signature::scalar(spelling).map(|element| (element as u8, 1));
            }
        }
    }

    pub fn to_message(&self) -> v1::Kernel {
        let [name, api, backend, label] = [&self.name, &self.api, &self.backend, &self.label].map(String::clone);
        v1::Kernel { name, api, backend, label }
    }
}

impl Parameter {
    pub fn scalar(&self) -> Option<(ScalarType, u8)> {
        self.scalar.and_then(|(element, lanes)| Some((ScalarType::from_code(element)?, lanes)))
    }

    pub fn to_message(&self) -> v1::Parameter {
        let (name, type_name) = (self.name.clone(), self.type_name.clone());
        v1::Parameter { name, type_name, group: self.group, binding: self.binding, ..v1::Parameter::default() }
    }
}

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED_BYTES { Err(std::fmt::Error) } else { Ok(()) }
    }
}

fn demangled(name: &str) -> Option<String> {
    // Without the prefix, a kernel named `f` would be read as the type `float`.
    name.strip_prefix("_Z")?;
    let parsing = cpp_demangle::ParseOptions::default().recursion_limit(192);
    let symbol = cpp_demangle::Symbol::new_with_options(name, &parsing).ok()?;
    let mut readable = Bounded(String::new());
    symbol.structured_demangle(&mut readable, &cpp_demangle::DemangleOptions::new().recursion_limit(256)).ok()?;
    Some(readable.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_are_demangled() {
        assert_eq!(demangled("_Z4axpyfPKfPfi").as_deref(), Some("axpy(float, float const*, float*, int)"));
        assert_eq!([demangled("f"), demangled("_Z9cut"), demangled("saxpy")], [None, None, None]);
    }
}
