use percent::percent;

#[test]
fn a_part_is_not_rounded_to_nothing() {
    assert_eq!(percent(1, 4), "25%");
}
