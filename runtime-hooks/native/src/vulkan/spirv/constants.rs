//! The values of integer constants, once a pipeline has specialized them.

use std::cell::Cell;

use spirv::{Decoration, Op};

use super::{LocalSize, Module, WHOLE};

/// Each constant's id and value.
pub type Specialization = [(u32, u64)];

const MAX_DEPTH: u32 = 32;
const MAX_STEPS: u32 = 100_000;

pub struct Constants<'a> {
    module: &'a Module,
    specialization: &'a Specialization,
    /// A few definitions can make an expression of exponential size.
    steps_left: Cell<u32>,
}

impl<'a> Constants<'a> {
    pub fn new(module: &'a Module, specialization: &'a Specialization) -> Self {
        Self { module, specialization, steps_left: Cell::new(MAX_STEPS) }
    }

    pub fn local_size(&self, function: u32) -> Option<[u32; 3]> {
        let [x, y, z] = match (self.module.workgroup_size, self.module.local_sizes.get(&function)) {
            (Some(vector), _) => [0, 1, 2].map(|axis| self.value(self.component(vector, axis)?)),
            (None, Some(LocalSize::Constants(ids))) => ids.map(|id| self.value(id)),
            (None, Some(LocalSize::Literal(sizes))) => sizes.map(Some),
            (None, None) => return None,
        };
        Some([x?, y?, z?]).filter(|size| !size.contains(&0))
    }

    pub fn value(&self, id: u32) -> Option<u32> {
        self.evaluate(id, 0)
    }

    fn component(&self, composite: u32, index: u32) -> Option<u32> {
        match self.module.definition(composite)? {
            (Op::ConstantComposite | Op::SpecConstantComposite, parts) => parts.get(index as usize).copied(),
            _ => None,
        }
    }

    /// Knows booleans and 32-bit integers.
    fn evaluate(&self, id: u32, depth: u32) -> Option<u32> {
        self.steps_left.set(self.steps_left.get().checked_sub(1)?);
        let definition = self.module.definitions.get(&id).filter(|_| depth < MAX_DEPTH)?;
        let is_boolean_or_word = match self.module.definition(definition.type_id) {
            Some(declared) => matches!(declared, (Op::TypeInt, [32, _])),
            None => true,
        };
        let specialized = || {
            let constant_id = self.module.decoration(id, WHOLE, Decoration::SpecId)?;
            self.specialization.iter().find(|(id, _)| *id == constant_id).map(|(_, value)| *value as u32)
        };
        match (definition.op, &definition.operands[..]) {
            _ if !is_boolean_or_word => None,
            (Op::Constant, &[value]) => Some(value),
            (Op::ConstantTrue, _) => Some(1),
            (Op::ConstantFalse, _) => Some(0),
            (Op::SpecConstant, &[default]) => Some(specialized().unwrap_or(default)),
            (Op::SpecConstantTrue, _) => Some(u32::from(specialized() != Some(0))),
            (Op::SpecConstantFalse, _) => Some(u32::from(specialized().is_some_and(|value| value != 0))),
            (Op::SpecConstantOp, [op, operands @ ..]) => self.operation(Op::from_u32(*op)?, operands, depth + 1),
            _ => None,
        }
    }

    fn operation(&self, op: Op, operands: &[u32], depth: u32) -> Option<u32> {
        let value = |id| self.evaluate(id, depth);
        match (op, operands) {
            (Op::CompositeExtract, &[composite, index]) => value(self.component(composite, index)?),
            (Op::Select, &[condition, yes, no]) => value(if value(condition)? != 0 { yes } else { no }),
            (Op::SNegate, &[a]) => Some(value(a)?.wrapping_neg()),
            (Op::Not, &[a]) => Some(!value(a)?),
            (Op::LogicalNot, &[a]) => Some(u32::from(value(a)? == 0)),
            (_, &[a, b]) => binary(op, value(a)?, value(b)?),
            _ => None,
        }
    }
}

fn binary(op: Op, a: u32, b: u32) -> Option<u32> {
    let (signed_a, signed_b) = (a.cast_signed(), b.cast_signed());
    Some(match op {
        Op::IAdd => a.wrapping_add(b),
        Op::ISub => a.wrapping_sub(b),
        Op::IMul => a.wrapping_mul(b),
        Op::UDiv => a.checked_div(b)?,
        Op::UMod => a.checked_rem(b)?,
        Op::SDiv => signed_a.checked_div(signed_b)?.cast_unsigned(),
        // The two differ only for a negative operand.
        Op::SRem | Op::SMod if signed_a >= 0 && signed_b > 0 => a % b,
        Op::ShiftLeftLogical => a.checked_shl(b)?,
        Op::ShiftRightLogical => a.checked_shr(b)?,
        Op::ShiftRightArithmetic => signed_a.checked_shr(b)?.cast_unsigned(),
        Op::BitwiseAnd | Op::LogicalAnd => a & b,
        Op::BitwiseOr | Op::LogicalOr => a | b,
        Op::BitwiseXor => a ^ b,
        Op::IEqual | Op::LogicalEqual => (a == b).into(),
        Op::INotEqual | Op::LogicalNotEqual => (a != b).into(),
        Op::ULessThan => (a < b).into(),
        Op::ULessThanEqual => (a <= b).into(),
        Op::UGreaterThan => (a > b).into(),
        Op::UGreaterThanEqual => (a >= b).into(),
        Op::SLessThan => (signed_a < signed_b).into(),
        Op::SLessThanEqual => (signed_a <= signed_b).into(),
        Op::SGreaterThan => (signed_a > signed_b).into(),
        Op::SGreaterThanEqual => (signed_a >= signed_b).into(),
        _ => return None,
    })
}
