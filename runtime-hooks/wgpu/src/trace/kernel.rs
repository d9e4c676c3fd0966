//! A compute pipeline as a kernel: its name, workgroup size and parameters.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use launchtrace_recorder::{self as recorder, Api, KernelId, ScalarType};
use wgpu::ComputePipelineDescriptor;

use super::arguments::Bound;
use super::names;
use super::shader::Shader;

/// The name of a kernel whose entry point neither the program nor the shader tells.
const UNNAMED: &str = "(unnamed)";

pub(crate) struct Kernel {
    pub(crate) workgroup_size: Option<[u32; 3]>,
    signature: Signature,
    /// Whether the parameters come from the shader. If not, they are whatever is bound.
    reflected: bool,
    id: OnceLock<KernelId>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Signature {
    name: String,
    label: Option<String>,
    parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Parameter {
    pub(super) name: Option<String>,
    pub(super) type_name: Option<String>,
    pub(super) source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Binding { group: u32, binding: u32 },
    Immediate { bytes: Range<usize>, scalar: Option<(ScalarType, u8)> },
}

impl Kernel {
    pub(crate) fn new(shader: Option<&Shader>, pipeline: &ComputePipelineDescriptor<'_>) -> Self {
        let constants = pipeline.compilation_options.constants;
        let entry = shader.and_then(|shader| shader.entry_point(pipeline.entry_point, constants));
        let name = (pipeline.entry_point.or(entry.as_ref().map(|entry| entry.name.as_str())))
            .or(shader.and_then(Shader::only_entry_name))
            .unwrap_or(UNNAMED)
            .to_owned();
        Self {
            workgroup_size: entry.as_ref().and_then(|entry| entry.workgroup_size),
            reflected: entry.is_some(),
            signature: Signature {
                name,
                label: pipeline.label.map(Into::into),
                parameters: entry.map(|entry| entry.parameters).unwrap_or_default(),
            },
            id: OnceLock::new(),
        }
    }

    /// The kernel's id and parameters, for a dispatch with `bound`.
    pub(super) fn resolve(&self, bound: &Bound, backend: Option<Api>) -> (KernelId, Cow<'_, [Parameter]>) {
        if !self.reflected {
            let signature = Signature { parameters: bound.as_parameters(), ..self.signature.clone() };
            return (names::kernel(&signature, backend), Cow::Owned(signature.parameters));
        }
        let id = self.id.get().copied().unwrap_or_else(|| match names::kernel(&self.signature, backend) {
            KernelId::NONE => KernelId::NONE,
            defined => *self.id.get_or_init(|| defined),
        });
        (id, Cow::Borrowed(&self.signature.parameters))
    }
}

impl Signature {
    pub(super) fn define(&self, backend: Option<Api>) -> KernelId {
        let parameters: Vec<_> = self.parameters.iter().map(Parameter::for_recorder).collect();
        let label = self.label.as_deref();
        recorder::kernel(&recorder::Kernel {
            api: Api::Wgpu,
            backend,
            name: &self.name,
            label,
            parameters: &parameters,
        })
    }
}

impl Parameter {
    fn for_recorder(&self) -> recorder::Parameter<'_> {
        let (name, type_name) = (self.name.as_deref(), self.type_name.as_deref());
        let named = recorder::Parameter { name, type_name, ..Default::default() };
        match self.source {
            Source::Binding { group, binding } => {
                recorder::Parameter { group: Some(group), binding: Some(binding), ..named }
            }
            Source::Immediate { scalar, .. } => recorder::Parameter { scalar, ..named },
        }
    }
}
