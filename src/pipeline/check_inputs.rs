//! Whether a step's inputs fit its ports.

use super::component::StepCall;
use super::constraints;
use super::unit::Unit;
use crate::fabric::PortType;
use crate::failure::{Category, Failure, detail};

/// Checks the types, then the ports' constraints, and reports only the first stage that has errors.
/// `fully` adds a last stage, for the constraints that depend on which rows of a table are complete.
pub(super) fn check_inputs(unit: &Unit, call: &StepCall, fully: bool) -> Result<(), Failure> {
    let ports = || call.inputs.iter().map(|(name, data)| (name, &unit.skill.inputs[name], data));
    let check = |wrong: Vec<_>| {
        Failure::check(Category::Data, format!("`{}` cannot work on its inputs", unit.skill.name), wrong)
    };
    let mistyped = ports().filter(|(_, port, data)| !port.kind().accepts(data)).map(|(name, port, data)| {
        detail(
            format!("inputs.{name}"),
            "wrong_artifact_type",
            format!("the port takes {}, and this is {}", port.kind().word(), PortType::of(data).word()),
        )
    });
    check(mistyped.collect())?;
    check(
        ports()
            .flat_map(|(name, port, data)| constraints::unmet_before_running(name, port, data, &call.params))
            .collect(),
    )?;
    check(
        ports()
            .filter(|_| fully)
            .flat_map(|(name, port, data)| constraints::unmet_when_running(name, port, data, &call.params))
            .collect(),
    )
}
