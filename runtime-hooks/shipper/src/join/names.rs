//! The texts, kernels and queues that a process has defined.

use foldhash::HashMap;
use launchtrace_proto::v1;
use launchtrace_recorder::{self as recorder, KernelId, QueueId, ScalarType, TextId};
use serde::{Deserialize, Serialize};

use super::demangle::demangled;
use super::signature;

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
    source: String,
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

/// A SYCL kernel goes by the symbol of its type's name.
fn readable(name: &str) -> String {
    let demangled = demangled(name);
    demangled.as_deref().map_or(name, |name| name.trim_start_matches("typeinfo name for ")).to_owned()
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
            name: readable(kernel.name),
            api: kernel.api.name().to_owned(),
            backend: owned(kernel.backend.map(recorder::Api::name)),
            label: owned(kernel.label),
            source: String::new(),
            parameters: parameters.iter().map(parameter).collect(),
        };
        defined.take_types_from_name();
        self.kernels.insert(id.0, defined);
    }

    pub fn locate_kernel(&mut self, id: KernelId, source: &str) {
        if let Some(kernel) = self.kernels.get_mut(&id.0) {
            kernel.source = source.to_owned();
        }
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
        v1::Kernel { name, api, backend, label, source: self.source.clone() }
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
