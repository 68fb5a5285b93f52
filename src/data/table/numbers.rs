//! One number as people write it: with either decimal mark, with thousands grouped or not, and with a currency, a
//! percent sign or an accountant's brackets.

/// The digits that an `f64` holds exactly. Longer whole numbers are taken for identifiers and stay text, as do those
/// with leading zeros.
const EXACT_DIGITS: usize = 15;
const CURRENCIES: [&str; 16] =
    ["US$", "R$", "$", "€", "£", "¥", "₹", "₩", "₽", "₺", "zł", "kr", "USD", "EUR", "GBP", "CHF"];
const GROUPING_SPACES: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

/// A text, with what may stand around a number's digits taken off.
pub struct Written<'a> {
    digits: &'a str,
    is_negative: bool,
    pub is_bracketed: bool,
    /// A currency, `%`, or nothing.
    pub unit: &'static str,
}

impl<'a> Written<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut written = Self { digits: text, is_negative: false, is_bracketed: false, unit: "" };
        // The sign stands on either side of a currency: `-$5`, `$-5`, `($5)` and `$(5)`.
        let is_signed = written.take_sign();
        if written.take_unit() && !is_signed {
            written.take_sign();
        }
        written
    }

    fn take_sign(&mut self) -> bool {
        if let Some(inner) = self.digits.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            self.digits = inner.trim();
            self.is_bracketed = true;
            self.is_negative = true;
        } else if let Some(rest) = self.digits.strip_prefix(['-', '−', '+']) {
            self.is_negative = !self.digits.starts_with('+');
            self.digits = rest;
        } else {
            return false;
        }
        true
    }

    fn take_unit(&mut self) -> bool {
        let text = self.digits;
        let is_digit = |c: char| c.is_ascii_digit();
        if text.starts_with(is_digit) && text.ends_with(is_digit) {
            return false;
        }
        let currency = |unit: &'static str| Some((unit, text.strip_prefix(unit).or_else(|| text.strip_suffix(unit))?));
        let percent = text.strip_suffix('%').map(|rest| ("%", rest));
        let Some((unit, rest)) = percent.or_else(|| CURRENCIES.into_iter().find_map(currency)) else { return false };
        self.unit = unit;
        self.digits = rest.trim();
        true
    }

    pub fn value(&self, decimal: Decimal) -> Option<f64> {
        let (mark, grouping) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
        let (mantissa, exponent) = self.digits.split_once(['e', 'E']).unwrap_or((self.digits, "0"));
        let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
        if !is_digits(fraction) || self.is_identifier() {
            return None;
        }
        let number: f64 = if is_digits(whole) && decimal == Decimal::Point {
            self.digits.parse().ok()?
        } else {
            format!("{}.{fraction}e{exponent}", ungrouped(whole, grouping)?).parse().ok()?
        };
        number.is_finite().then_some(if self.is_negative { -number } else { number })
    }

    pub fn is_identifier(&self) -> bool {
        let length = self.digits.len();
        (length > EXACT_DIGITS || (length > 1 && self.digits.starts_with('0'))) && is_digits(self.digits)
    }

    /// The value under whichever decimal mark fits, trying the point first.
    pub fn any_value(&self) -> Option<f64> {
        self.value(Decimal::Point).or_else(|| self.value(Decimal::Comma))
    }

    pub fn is_same_with_either_mark(&self) -> bool {
        !self.digits.contains(['.', ','])
    }
}

pub fn is_number(text: &str) -> bool {
    Written::of(text).any_value().is_some()
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The digits of a whole number that is grouped in threes, or as in India: `12,34,567`.
fn ungrouped(whole: &str, grouping: char) -> Option<String> {
    let groups: Vec<&str> = whole.split(|c| c == grouping || GROUPING_SPACES.contains(&c)).collect();
    let is_well_grouped = match &groups[..] {
        [first, middle @ .., last] => {
            let has_groups_of = |size: usize| first.len() <= size && middle.iter().all(|group| group.len() == size);
            let is_indian = whole.contains(',') && has_groups_of(2);
            !first.is_empty() && !first.starts_with('0') && last.len() == 3 && (has_groups_of(3) || is_indian)
        }
        _ => true,
    };
    Some(groups.concat()).filter(|digits| is_well_grouped && is_digits(digits))
}
