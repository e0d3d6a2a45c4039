//! Tables that a spreadsheet can open safely.

use std::borrow::Cow;

use anyhow::Context;

/// Tells Excel that the file is UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A CSV file in which no cell is a formula.
pub fn csv<const N: usize>(
    columns: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> anyhow::Result<Vec<u8>> {
    let mut file = csv::Writer::from_writer(Vec::from(BYTE_ORDER_MARK));
    for row in std::iter::once(columns.map(String::from)).chain(rows) {
        file.write_record(row.iter().map(|cell| inert(cell).into_owned())).context("writing CSV")?;
    }
    file.into_inner().context("writing CSV")
}

/// A cell that a spreadsheet will not run as a formula. Numbers stay numbers.
fn inert(cell: &str) -> Cow<'_, str> {
    let is_formula = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    let is_number = cell.parse().is_ok_and(f64::is_finite);
    if is_formula && !is_number { format!("'{cell}").into() } else { cell.into() }
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn formulas_become_text_and_the_rest_stays() {
        for formula in ["=1+1", " =A1", "+A1", "-2+3", "@SUM(A1)", "\tx", "-inf"] {
            assert_eq!(inert(formula), format!("'{formula}"));
        }
        for plain in ["", "-11", "-0.5", "nid[1-2]", "a=b"] {
            assert_eq!(inert(plain), plain);
        }
    }
}
