//! What a column means beyond its Parquet type. pandas, Polars and R keep a time's zone, a period's length and a
//! duration's unit in the file's metadata.

use std::collections::HashMap;

use base64::Engine;
use parquet::file::metadata::FileMetaData;
use serde_json::Value as Json;

/// The numbers of Arrow's `Type` union, in its Schema.fbs.
const ARROW_TIMESTAMP: u8 = 10;
const ARROW_DURATION: u8 = 18;
/// The longest text that is read from Arrow's schema. A column with a longer name gets no meaning from it.
const MAX_TEXT_BYTES: usize = 256;

pub enum Meaning {
    /// An instant, which its author saw in this zone or at this offset.
    Zone(String),
    /// A count of periods since 1970, of a pandas frequency such as `M` or `Q-DEC`.
    Period(String),
    /// A count of this unit of time.
    Duration(&'static str),
}

/// By the columns' names.
pub fn meanings(file: &FileMetaData) -> HashMap<String, Meaning> {
    let value = |key: &str| file.key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref();
    let mut meanings: HashMap<_, _> = value("ARROW:schema").and_then(of_arrow).into_iter().flatten().collect();
    let pandas = value("pandas").and_then(|text| crate::data::json::parse_stored(text, 0).ok()).unwrap_or_default();
    meanings.extend(pandas["columns"].as_array().into_iter().flatten().filter_map(of_pandas));
    meanings
}

fn of_pandas(column: &Json) -> Option<(String, Meaning)> {
    let frequency = column["numpy_type"].as_str().and_then(|name| name.strip_prefix("period[")?.strip_suffix(']'));
    let zone = || column["metadata"]["timezone"].as_str().map(|zone| Meaning::Zone(zone.to_owned()));
    let meaning = frequency.map(|frequency| Meaning::Period(frequency.to_owned())).or_else(zone)?;
    Some((column["field_name"].as_str()?.to_owned(), meaning))
}

/// Reads the few fields that matter here, since Arrow's own reader would bring most of Arrow into the build.
fn of_arrow(encoded: &str) -> Option<Vec<(String, Meaning)>> {
    let framed = base64::engine::general_purpose::STANDARD.decode(encoded).ok()?;
    let bytes = framed.strip_prefix(&[0xff; 4]).unwrap_or(&framed).get(4..)?;
    let message = Flatbuffer { bytes, at: 0 }.followed()?;
    let schema = message.field(2)?.followed()?;
    let fields = schema.field(1)?.followed()?;
    let meaning = |field: Flatbuffer| {
        let details = field.field(3)?.followed()?;
        let meaning = match field.field(2)?.read()? {
            [ARROW_TIMESTAMP] => Meaning::Zone(details.field(1)?.text()?),
            [ARROW_DURATION] => {
                let [unit] = details.field(0).map_or(Some([1]), Flatbuffer::read)?;
                Meaning::Duration(["seconds", "milliseconds", "microseconds", "nanoseconds"].get(usize::from(unit))?)
            }
            _ => return None,
        };
        Some((field.field(0)?.text()?, meaning))
    };
    let each = (1..=fields.length()?).map_while(|i| Flatbuffer { bytes, at: fields.at + 4 * i }.followed());
    Some(each.filter_map(meaning).collect())
}

/// A place in a FlatBuffers message.
#[derive(Clone, Copy)]
struct Flatbuffer<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Flatbuffer<'_> {
    fn read<const N: usize>(self) -> Option<[u8; N]> {
        self.bytes.get(self.at..)?.first_chunk().copied()
    }

    fn length(self) -> Option<usize> {
        Some(u32::from_le_bytes(self.read()?) as usize)
    }

    /// The place that the offset here points to.
    fn followed(self) -> Option<Self> {
        Some(Self { at: self.at + self.length()?, ..self })
    }

    /// A field of the table here, unless it was left at its default.
    fn field(self, index: usize) -> Option<Self> {
        let offsets = self.at.checked_add_signed(-(i32::from_le_bytes(self.read()?) as isize))?;
        let entry = |at: usize| Some(usize::from(u16::from_le_bytes(Self { at: offsets + at, ..self }.read()?)));
        let slot = 4 + 2 * index;
        let offset = entry(slot).filter(|offset| *offset > 0 && Some(slot) < entry(0))?;
        Some(Self { at: self.at + offset, ..self })
    }

    fn text(self) -> Option<String> {
        let string = self.followed()?;
        let length = string.length().filter(|length| *length <= MAX_TEXT_BYTES)?;
        String::from_utf8(self.bytes.get(string.at + 4..)?.get(..length)?.to_vec()).ok()
    }
}
