/// `part` of `whole` as a percentage, rounded down.
pub fn percent(part: u64, whole: u64) -> String {
    let share = part / whole * 100;
    format!("{}%", itoa::Buffer::new().format(share))
}
