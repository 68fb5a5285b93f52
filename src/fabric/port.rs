//! Ports: the typed inputs and outputs of a skill, and the constraints on them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::data::{Data, shape};
use crate::failure::detail;
use crate::proto::ErrorDetail;
use crate::util::text::suggest;

/// The most inputs, and the most outputs, of one skill. It is limited so that all of a step's outputs fit its event.
pub const MAX_PORTS: usize = 64;

/// An input or an output.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct Port {
    /// any, json, number, text, dataframe or series.
    #[serde(rename = "type")]
    pub type_name: String,
    /// Whether a step must bind it.
    pub required: bool,
    /// What it holds.
    pub description: String,
    /// For text: min_chars, max_chars. For a dataframe: min_rows, distinct_roles, roles.
    pub constraints: Map<String, Json>,
}

impl Default for Port {
    fn default() -> Self {
        Self { type_name: "any".into(), required: true, description: String::new(), constraints: Map::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortType {
    Any,
    Json,
    Number,
    Text,
    Dataframe,
    /// A table of one column.
    Series,
}

impl PortType {
    pub const ALL: [Self; 6] = [Self::Any, Self::Json, Self::Number, Self::Text, Self::Dataframe, Self::Series];

    pub fn word(self) -> &'static str {
        match self {
            Self::Any => "any",
            Self::Json => "json",
            Self::Number => "number",
            Self::Text => "text",
            Self::Dataframe => "dataframe",
            Self::Series => "series",
        }
    }

    pub fn of(data: &Data) -> Self {
        match data {
            Data::Text(_) => Self::Text,
            Data::Table(_) => Self::Dataframe,
            Data::Json(json) if json.is_number() => Self::Number,
            Data::Json(json) if json.is_array() || json.is_object() => Self::Json,
            Data::Json(_) | Data::Media(_) => Self::Any,
        }
    }

    /// Whether a port of this type could take what one of type `other` gives.
    pub fn suits(self, other: Self) -> bool {
        self == other || self == Self::Any || other == Self::Any
    }

    pub fn accepts(self, data: &Data) -> bool {
        match self {
            Self::Any => true,
            Self::Series => data.as_table().is_some_and(|table| table.columns().len() == 1),
            _ => self == Self::of(data),
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TextConstraints {
    pub min_chars: Option<usize>,
    /// 0 is no limit.
    pub max_chars: Option<usize>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TableConstraints {
    #[schemars(range(min = 1))]
    pub min_rows: Option<usize>,
    pub distinct_roles: Option<bool>,
    pub roles: Vec<ColumnRole>,
}

/// What a step needs of the columns that one of its parameters names.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ColumnRole {
    pub role: String,
    pub param: String,
    #[serde(default)]
    pub dtype: ColumnType,
    /// Said for the reader. `max_count` is what limits the columns.
    #[serde(default, rename = "multiple")]
    _multiple: bool,
    pub min_count: Option<usize>,
    pub max_count: Option<usize>,
    #[serde(default)]
    pub optional: bool,
    #[schemars(range(min = 0, max = 1))]
    pub max_missing_ratio: Option<f64>,
    #[serde(default)]
    pub allow_constant: bool,
    pub max_levels: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ColumnType {
    #[default]
    Any,
    Numeric,
    Categorical,
    Datetime,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NoConstraints {}

impl Port {
    /// The port's type. An unknown type name counts as `any`; the loader reports it.
    pub fn kind(&self) -> PortType {
        PortType::ALL.into_iter().find(|kind| kind.word() == self.type_name).unwrap_or(PortType::Any)
    }

    pub fn constraints<T: serde::de::DeserializeOwned + JsonSchema>(&self) -> Result<T, Vec<ErrorDetail>> {
        shape::parse(self.constraints.clone().into(), &shape::schema_of::<T>())
    }

    pub(super) fn mistakes(&self) -> Vec<ErrorDetail> {
        if self.kind().word() != self.type_name {
            let hint = match self.type_name.as_str() {
                "python_source" | "context" => "Tenter does not support this type; use `text` or `json`".to_owned(),
                "table" => "did you mean `dataframe`?".to_owned(),
                other => suggest(other, PortType::ALL.map(PortType::word)),
            };
            return vec![
                detail("type", "unknown_type", format!("there is no type `{}`", self.type_name)).hinting(hint),
            ];
        }
        let wrong = match self.kind() {
            PortType::Text => self.constraints::<TextConstraints>().err(),
            PortType::Dataframe => self.constraints::<TableConstraints>().err(),
            _ => self.constraints::<NoConstraints>().err(),
        };
        wrong.into_iter().flatten().map(|wrong| wrong.under("constraints")).collect()
    }
}
