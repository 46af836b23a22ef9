//! The table, printed a row at a time because compiling kernels makes rows slow to come.

use std::time::Duration;

use super::measure::Comparison;

pub fn print_header() {
    println!("\nTimes are for one warm pass, forward and backward, on about 10,000 elements.\n");
    let titles = ["value error", "grad error", "Kindling us", "stock us"];
    print_line("op", "backend", titles.map(String::from), "");
}

pub fn print_row(op: &str, backend: &str, comparison: &Comparison, tolerance: f64) {
    let Comparison { kindling, stock } = comparison;
    let microseconds = |time: Duration| time.as_micros().to_string();
    let figures = [
        format!("{:.1e}", kindling.value_error),
        format!("{:.1e}", kindling.gradient_error),
        microseconds(kindling.time),
        microseconds(stock.time),
    ];
    let remark = if !kindling.is_within(tolerance) {
        "  MISMATCH"
    } else if !stock.is_within(tolerance) {
        "  (stock exceeds the tolerance)"
    } else {
        ""
    };
    print_line(op, backend, figures, remark);
}

fn print_line(op: &str, backend: &str, figures: [String; 4], remark: &str) {
    let figures = figures.map(|figure| format!("{figure:>13}")).concat();
    println!("{op:<26}{backend:<7}{figures}{remark}");
}
