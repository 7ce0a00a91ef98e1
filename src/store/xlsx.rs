//! One worksheet of an Excel workbook.

use std::io::{Cursor, Read};
use std::path::Path;

use calamine::{Data, DataRef, Reader, SheetType, SheetVisible, Xlsx};

use super::grid::{Grid, catch_panic, check_size, format_error};
use super::{MAX_TEXT_BYTES, format_names};
use crate::{Error, Result};

const FORMAT: &str = "xlsx";
/// The size of an Excel worksheet.
const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: u32 = 1 << 14;

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

pub(super) fn is_workbook(bytes: &[u8]) -> bool {
    bytes.starts_with(super::binary::ZIP_MAGIC)
        && zip::ZipArchive::new(Cursor::new(bytes))
            .is_ok_and(|archive| archive.index_for_name("xl/workbook.xml").is_some())
}

/// Returns the CSV text of `sheet`, or of the first visible sheet with content, and a description.
pub(super) fn read_sheet(
    path: &Path,
    bytes: &[u8],
    sheet: Option<&str>,
) -> Result<(String, String)> {
    check_decompressed_size(path, bytes)?;
    catch_panic(path, FORMAT, || {
        let mut workbook =
            Xlsx::new(Cursor::new(bytes)).map_err(|error| format_error(path, FORMAT, error))?;
        let sheets = workbook.sheets_metadata().to_vec();
        let all_names = format_names(sheets.iter().map(|sheet| &sheet.name));
        let candidates = sheets.iter().filter(|candidate| match sheet {
            Some(name) => candidate.name.to_lowercase() == name.to_lowercase(),
            None => {
                candidate.typ == SheetType::WorkSheet && candidate.visible == SheetVisible::Visible
            }
        });
        for candidate in candidates {
            let text = convert_sheet(path, &mut workbook, &candidate.name)?;
            if !text.is_empty() {
                let mut description = format!("{FORMAT} sheet {:?}", candidate.name);
                if sheet.is_none() && sheets.len() > 1 {
                    description += &format!(" (--sheet selects from {all_names})");
                }
                return Ok((text, description));
            }
        }
        let name = sheet.map_or_else(String::new, |name| format!(" named {name:?}"));
        Err(Error::format(
            path,
            None,
            format!("no sheet{name} has data; the sheets are {all_names}"),
        ))
    })
}

/// The library loads the shared strings whole, and an archive can understate their size.
fn check_decompressed_size(path: &Path, bytes: &[u8]) -> Result<()> {
    let zip_error = |error| format_error(path, FORMAT, error);
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(zip_error)?;
    let mut byte_count = 0u64;
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(zip_error)?;
        check_size(path, byte_count.saturating_add(member.size()))?;
        let mut member = member.take(MAX_TEXT_BYTES + 1 - byte_count);
        byte_count += std::io::copy(&mut member, &mut std::io::sink()).map_err(Error::io(path))?;
        check_size(path, byte_count)?;
    }
    Ok(())
}

fn convert_sheet(path: &Path, workbook: &mut Workbook, name: &str) -> Result<String> {
    let xlsx_error = |error| format_error(path, FORMAT, error);
    let mut reader = workbook.worksheet_cells_reader(name).map_err(xlsx_error)?;
    let mut cells = Vec::new();
    let mut byte_count = 0;
    while let Some(cell) = reader.next_cell().map_err(xlsx_error)? {
        let (row, column) = cell.get_position();
        if row >= MAX_ROWS || column >= MAX_COLUMNS {
            return Err(format_error(path, FORMAT, "a cell is outside the worksheet"));
        }
        let text = format_cell(cell.get_value());
        byte_count += text.len() as u64;
        check_size(path, byte_count)?;
        if !text.is_empty() {
            cells.push((row, column as usize, text));
        }
    }
    cells.sort_by_key(|&(row, ..)| row);
    let columns = || cells.iter().map(|&(_, column, _)| column);
    let (Some(first_column), Some(last_column)) = (columns().min(), columns().max()) else {
        return Ok(String::new());
    };
    let width = last_column - first_column + 1;
    let rows = cells.chunk_by(|left, right| left.0 == right.0);
    check_size(path, byte_count + rows.count() as u64 * width as u64)?;

    let mut grid = Grid::new(path);
    let mut next_row = 0;
    for row_cells in cells.chunk_by_mut(|left, right| left.0 == right.0) {
        // Blank lines keep line numbers equal to row numbers.
        (next_row..row_cells[0].0).try_for_each(|_| grid.push_row(&[]))?;
        next_row = row_cells[0].0 + 1;
        let mut row = vec![String::new(); width];
        for (_, column, text) in row_cells {
            row[*column - first_column] = std::mem::take(text);
        }
        grid.push_row(&row)?;
    }
    Ok(grid.text)
}

fn format_cell(value: &DataRef) -> String {
    match value {
        DataRef::Error(_) => String::new(),
        // Excel shows 15 significant digits, which hides the rounding error of a formula.
        DataRef::Float(number) if number.fract() != 0.0 => {
            format!("{number:.14e}").parse().unwrap_or(*number).to_string()
        }
        DataRef::DateTime(time) if time.is_duration() => {
            let seconds = (time.as_f64() * 86_400.0).round() as i64;
            format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            let date = format!("{year:04}-{month:02}-{day:02}");
            let clock = format!("{hour:02}:{minute:02}:{second:02}");
            match (hour, minute, second) {
                _ if time.as_f64() < 1.0 => clock,
                (0, 0, 0) => date,
                _ => format!("{date} {clock}"),
            }
        }
        _ => Data::from(value.clone()).to_string(),
    }
}
