//! A workbook with a sheet for each table. Numbers and dates are real, and text is never a formula.

use chrono_tz::Tz;
use rust_xlsxwriter::{Format, FormatAlign, FormatBorder, Url, Workbook, Worksheet, XlsxError};

use super::table::{Cell, Table};
use super::{cases, outline, tables};
use crate::report::Report;

/// What Excel takes in one cell.
const LONGEST_TEXT: usize = 32_767;
const WIDEST_COLUMN: usize = 70;
/// How many rows decide a column's width.
const MEASURED_ROWS: usize = 200;
const SUMMARY_WIDTHS: [u16; 3] = [110, 14, 14];

type Written = Result<(), XlsxError>;

pub fn workbook(report: &Report) -> anyhow::Result<Vec<u8>> {
    let (mut workbook, zone) = (Workbook::new(), report.period.time_zone);
    let prose = Styles::new(&Format::new().set_text_wrap().set_align(FormatAlign::Top));
    summary(workbook.add_worksheet().set_name("Summary")?, report, &prose)?;
    for (name, table) in [
        ("Nodes", tables::findings(report)),
        ("To check", tables::to_check(report, &report.to_check)),
        ("To check from before", tables::to_check(report, &report.to_check_earlier)),
        ("Actions", tables::actions(report)),
        ("Blame", tables::blames(report)),
        ("Domains", tables::domains(report)),
        ("Trend", tables::trend(report)),
        ("Signatures", tables::signatures(report, &report.signatures.top)),
        ("Incidents", tables::incidents(report)),
        ("Gaps", tables::gaps(report)),
        ("Cases", cases::cases(report)),
        ("Advice", cases::advice(report)),
        ("Reliability", cases::reliability(report)),
        ("Credits", cases::credits(report)),
    ] {
        sheet(workbook.add_worksheet().set_name(name)?, &table, &prose)?;
    }
    let failures = Table::new(zone, tables::FAILURE_COLUMNS, report.failures.iter().map(tables::failure));
    sheet(workbook.add_worksheet().set_name("Failures")?, &failures, &Styles::new(&Format::new()))?;
    Ok(workbook.save_to_buffer()?)
}

/// A workbook of just these tables.
pub fn of_tables(tables: &[(&str, Table<'_>)]) -> anyhow::Result<Vec<u8>> {
    let mut workbook = Workbook::new();
    for (name, table) in tables {
        sheet(workbook.add_worksheet().set_name(*name)?, table, &Styles::new(&Format::new()))?;
    }
    Ok(workbook.save_to_buffer()?)
}

fn summary(sheet: &mut Worksheet, report: &Report, styles: &Styles) -> Written {
    sheet.set_screen_gridlines(false).set_landscape().set_print_fit_to_pages(1, 0);
    for (column, width) in (0..).zip(SUMMARY_WIDTHS) {
        sheet.set_column_width(column, width)?;
    }
    sheet.write_string_with_format(0, 0, report.title(), &Format::new().set_bold().set_font_size(16))?;
    sheet.write_string(1, 0, format!("{}. {}", report.period.dates(), outline::small_print(report)))?;
    let zone = report.period.time_zone;
    let lines = |title, lines: &[String]| {
        Table::new(zone, [title], lines.iter().map(|line| [Cell::text(line.clone())]))
    };
    let mut row = 3;
    for table in [
        lines("Summary", &report.opening()),
        tables::figures(report),
        lines("Exclude list", &[report.exclude.to_string()]),
        lines("Coverage", &report.coverage.notes),
    ] {
        write_table(sheet, row, &table, styles)?;
        row += table.rows.len() as u32 + 2;
    }
    Ok(())
}

fn sheet(sheet: &mut Worksheet, table: &Table<'_>, styles: &Styles) -> Written {
    for (column, title) in table.columns.iter().enumerate() {
        let cells = table.rows.iter().take(MEASURED_ROWS).map(|row| row.cells[column].shown(table.zone));
        let widest = cells.map(|text| text.chars().count()).fold(title.len(), usize::max);
        sheet.set_column_width(column as u16, (widest.min(WIDEST_COLUMN) + 4) as f64)?;
    }
    write_table(sheet, 0, table, styles)?;
    sheet.set_freeze_panes(1, 0)?.set_repeat_rows(0, 0)?.set_landscape().set_print_fit_to_pages(1, 0);
    // Sorting would part a sum from its rows.
    if !table.rows.iter().any(|row| row.is_sum) {
        sheet.autofilter(0, 0, table.rows.len() as u32, table.columns.len() as u16 - 1)?;
    }
    if table.left_out > 0 {
        sheet.write_string(table.rows.len() as u32 + 2, 0, format!("And {} more.", table.left_out))?;
    }
    Ok(())
}

fn write_table(sheet: &mut Worksheet, top: u32, table: &Table<'_>, styles: &Styles) -> Written {
    let header =
        Format::new().set_bold().set_background_color(0xEEECFD).set_border_bottom(FormatBorder::Thin);
    let sums = Styles::new(&Format::new().set_bold());
    sheet.write_row_with_format(top, 0, table.columns.iter().copied(), &header)?;
    for (number, row) in (top + 1..).zip(&table.rows) {
        for (column, cell) in (0..).zip(&row.cells) {
            if row.is_sum { &sums } else { styles }.write(sheet, (number, column), cell, table.zone)?;
        }
    }
    Ok(())
}

struct Styles {
    /// None spares the many plain cells a look-up.
    text: Option<Format>,
    /// Keeps text that looks like a formula text when someone edits it.
    quoted: Format,
    link: Format,
    whole: Format,
    fraction: Format,
    share: Format,
    time: Format,
    date: Format,
}

impl Styles {
    fn new(base: &Format) -> Self {
        let numeric = |pattern| base.clone().set_num_format(pattern);
        Self {
            text: Some(base.clone()).filter(|base| *base != Format::new()),
            quoted: base.clone().set_quote_prefix(),
            link: base.clone().set_font_color(0x5140CC),
            whole: numeric("#,##0"),
            fraction: numeric("#,##0.0#"),
            share: numeric("0.0%"),
            time: numeric("yyyy-mm-dd hh:mm").set_align(FormatAlign::Left),
            date: numeric("yyyy-mm-dd").set_align(FormatAlign::Left),
        }
    }

    fn write(&self, sheet: &mut Worksheet, (row, column): (u32, u16), cell: &Cell<'_>, zone: Tz) -> Written {
        match cell {
            Cell::Empty => return Ok(()),
            Cell::Number(amount) => {
                let format =
                    if amount.fract() == 0.0 || *amount >= 100.0 { &self.whole } else { &self.fraction };
                sheet.write_number_with_format(row, column, *amount, format)?
            }
            Cell::Share(share) => sheet.write_number_with_format(row, column, *share, &self.share)?,
            Cell::Time(at) => sheet.write_datetime_with_format(
                row,
                column,
                at.with_timezone(&zone).naive_local(),
                &self.time,
            )?,
            Cell::Date(day) => sheet.write_datetime_with_format(row, column, day, &self.date)?,
            _ => {
                let mut text = cell.shown(zone);
                text.truncate(text.floor_char_boundary(LONGEST_TEXT));
                let mut format = self.text.as_ref();
                if let Cell::Link(_, url) | Cell::Name(_, url) = cell {
                    // A link's own text is held to 255 characters, so the cell is written again below.
                    sheet.write_url(row, column, Url::new(*url))?;
                    format = Some(&self.link);
                }
                match text.starts_with(['=', '+', '-', '@']).then_some(&self.quoted).or(format) {
                    Some(format) => sheet.write_string_with_format(row, column, text, format)?,
                    None => sheet.write_string(row, column, text)?,
                }
            }
        };
        Ok(())
    }
}
