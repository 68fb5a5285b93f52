//! Whether a step's inputs fit its ports.

use super::component::StepCall;
use super::constraints;
use super::unit::Unit;
use crate::data::Data;
use crate::fabric::{Port, PortType};
use crate::failure::{Category, Failure, detail};
use crate::proto::ErrorDetail;

/// Checks the types, then the ports' constraints, and reports only the first stage that has errors.
pub(super) fn check_inputs(unit: &Unit, call: &StepCall) -> Result<(), Failure> {
    check_each(unit, call, |name, port, data| {
        if port.kind().accepts(data) {
            return Vec::new();
        }
        let message = format!("the port takes {}, and this is {}", port.kind().word(), PortType::of(data).word());
        vec![detail(format!("inputs.{name}"), "wrong_artifact_type", message)]
    })?;
    check_each(unit, call, |name, port, data| constraints::unmet_before_running(name, port, data, &call.params))
}

/// Checks the constraints that depend on which rows of a table are complete.
pub(super) fn check_complete_rows(unit: &Unit, call: &StepCall) -> Result<(), Failure> {
    check_each(unit, call, |name, port, data| constraints::unmet_when_running(name, port, data, &call.params))
}

fn check_each(
    unit: &Unit,
    call: &StepCall,
    mistakes: impl Fn(&str, &Port, &Data) -> Vec<ErrorDetail>,
) -> Result<(), Failure> {
    let wrong = call.inputs.iter().flat_map(|(name, data)| mistakes(name, &unit.skill.inputs[name], data));
    Failure::check(Category::Data, format!("`{}` cannot work on its inputs", unit.skill.name), wrong.collect())
}
