//! The rows of a Parquet file.

use std::path::Path;

use parquet::basic::{ConvertedType, Repetition};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;

use super::grid::{Grid, catch_panic, check_size, format_error};
use crate::Result;

const FORMAT: &str = "Parquet";

/// Returns the rows as CSV text under a header. A struct's field is the column `outer.inner`, and
/// a list is a JSON array.
pub(super) fn read_rows(path: &Path, bytes: Vec<u8>) -> Result<String> {
    let parquet_error = |error| format_error(path, FORMAT, error);
    catch_panic(path, FORMAT, || {
        let reader = SerializedFileReader::new(bytes::Bytes::from(bytes)).map_err(parquet_error)?;
        let chunks = || reader.metadata().row_groups().iter().flat_map(|group| group.columns());
        // Each value takes at least one byte of text, for its delimiter.
        let sizes = chunks().map(|chunk| chunk.uncompressed_size().max(chunk.num_values()) as u64);
        check_size(path, sizes.fold(0, u64::saturating_add))?;

        let columns = reader.metadata().file_metadata().schema().get_fields();
        if columns.is_empty() {
            return Err(format_error(path, FORMAT, "it has no columns"));
        }
        let mut grid = Grid::new(path);
        let mut cells = Vec::new();
        columns.iter().for_each(|column| push_headings(column, "", &mut cells));
        grid.push_row(&cells)?;
        for row in reader.get_row_iter(None).map_err(parquet_error)? {
            cells.clear();
            for (column, (_, field)) in
                columns.iter().zip(row.map_err(parquet_error)?.get_column_iter())
            {
                push_cells(column, field, &mut cells);
            }
            grid.push_row(&cells)?;
        }
        Ok(grid.text)
    })
}

fn is_struct(column: &Type) -> bool {
    let info = column.get_basic_info();
    column.is_group()
        && info.converted_type() == ConvertedType::NONE
        && info.repetition() != Repetition::REPEATED
}

fn push_headings(column: &Type, prefix: &str, headings: &mut Vec<String>) {
    let heading = [prefix, column.name()].concat();
    if is_struct(column) {
        let prefix = heading + ".";
        column.get_fields().iter().for_each(|inner| push_headings(inner, &prefix, headings));
    } else {
        // An index that pandas stored gets no heading, as in its CSV files.
        headings.push(if heading.starts_with("__index_level_") { String::new() } else { heading });
    }
}

fn push_cells(column: &Type, field: &Field, cells: &mut Vec<String>) {
    match field {
        _ if !is_struct(column) => cells.push(format_field(field)),
        Field::Group(row) => {
            for (inner, (_, field)) in column.get_fields().iter().zip(row.get_column_iter()) {
                push_cells(inner, field, cells);
            }
        }
        _ => column.get_fields().iter().for_each(|inner| push_cells(inner, &Field::Null, cells)),
    }
}

fn format_field(field: &Field) -> String {
    match field {
        Field::Null => String::new(),
        Field::Float(number) if number.is_nan() => String::new(),
        Field::Double(number) if number.is_nan() => String::new(),
        Field::Float(number) => number.to_string(),
        Field::Double(number) => number.to_string(),
        Field::Str(text) => text.clone(),
        // Some writers store text without its annotation. Other binary data is not a value.
        Field::Bytes(bytes) => bytes.as_utf8().unwrap_or_default().to_owned(),
        Field::ListInternal(list) => {
            serde_json::Value::from_iter(list.elements().iter().map(format_field)).to_string()
        }
        _ => field.to_string(),
    }
}
