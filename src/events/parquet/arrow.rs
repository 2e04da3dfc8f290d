//! Whether an INT96 time has a zone. Parquet does not say, but Arrow's writers keep their own
//! schema beside it, as a flatbuffer. The crates that read that are far larger than this.

use base64::Engine;
use parquet::file::metadata::FileMetaData;

/// Numbers from Arrow's `Message.fbs` and `Schema.fbs`.
const MESSAGE_HEADER: usize = 2;
const SCHEMA_FIELDS: usize = 1;
const FIELD_TYPE_KIND: usize = 2;
const FIELD_TYPE: usize = 3;
const FIELD_CHILDREN: usize = 5;
const TIMESTAMP_KIND: u8 = 10;
const TIMESTAMP_ZONE: usize = 1;

const DEEPEST: usize = 64;

/// A flatbuffer's table, by where it starts.
#[derive(Clone, Copy)]
struct Table<'a>(&'a [u8], usize);

impl Table<'_> {
    fn number<const N: usize>(self, at: usize) -> Option<[u8; N]> {
        self.0.get(at..)?.first_chunk().copied()
    }

    /// Where the offset at `at` leads.
    fn follow(self, at: usize) -> Option<Self> {
        Some(Self(self.0, at.checked_add(u32::from_le_bytes(self.number(at)?) as usize)?))
    }

    /// Where a field's value is, if it is set.
    fn field(self, number: usize) -> Option<usize> {
        let layout = self.1.checked_add_signed(-(i32::from_le_bytes(self.number(self.1)?) as isize))?;
        let entry = |at| self.number(layout + at).map(|bytes| usize::from(u16::from_le_bytes(bytes)));
        let offset = if 4 + 2 * number < entry(0)? { entry(4 + 2 * number)? } else { 0 };
        (offset > 0).then_some(self.1 + offset)
    }

    /// The vector or the string in a field, with its length.
    fn sequence(self, number: usize) -> Option<(Self, usize)> {
        let sequence = self.follow(self.field(number)?)?;
        Some((sequence, u32::from_le_bytes(sequence.number(sequence.1)?) as usize))
    }

    /// Adds for each leaf under the fields in `number` whether it is a time without a zone.
    fn leaves(self, number: usize, depth: usize, room: usize, leaves: &mut Vec<bool>) -> Option<()> {
        let (fields, count) = self.sequence(number).filter(|_| depth < DEEPEST)?;
        for index in 0..count {
            let field = fields.follow(fields.1 + 4 + 4 * index).filter(|_| leaves.len() < room)?;
            if field.sequence(FIELD_CHILDREN).is_some_and(|(_, children)| children > 0) {
                field.leaves(FIELD_CHILDREN, depth + 1, room, leaves)?;
                continue;
            }
            let is_time = field.number(field.field(FIELD_TYPE_KIND)?)? == [TIMESTAMP_KIND];
            let zone = field.follow(field.field(FIELD_TYPE)?)?.sequence(TIMESTAMP_ZONE);
            leaves.push(is_time && zone.is_none_or(|(_, len)| len == 0));
        }
        Some(())
    }
}

/// For each column, whether it has a clock's readings in no zone. `None` if the file does not tell.
pub fn local_times(metadata: &FileMetaData) -> Option<Vec<bool>> {
    let schema = metadata.key_value_metadata()?.iter().find(|pair| pair.key == "ARROW:schema")?;
    let bytes = base64::engine::general_purpose::STANDARD.decode(schema.value.as_ref()?).ok()?;
    // After a marker and the length.
    let message = Table(bytes.get(8..)?, 0).follow(0)?;
    let (mut leaves, columns) = (Vec::new(), metadata.schema_descr().num_columns());
    message.follow(message.field(MESSAGE_HEADER)?)?.leaves(SCHEMA_FIELDS, 0, columns, &mut leaves)?;
    (leaves.len() == columns).then_some(leaves)
}
