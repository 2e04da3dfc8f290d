//! What can stand for a user or a post.

/// A string, or an integer, which stands for its decimal text: `7` and `"7"` are one id.
pub trait Id {
    /// Calls `read` with the id's text.
    fn with_text<T>(&self, read: impl FnOnce(&str) -> T) -> T;
}

impl Id for str {
    fn with_text<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        read(self)
    }
}

impl Id for String {
    fn with_text<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        read(self)
    }
}

impl<I: Id + ?Sized> Id for &I {
    fn with_text<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        (**self).with_text(read)
    }
}

macro_rules! integer_ids {
    ($($integer:ty)*) => {$(
        impl Id for $integer {
            fn with_text<T>(&self, read: impl FnOnce(&str) -> T) -> T {
                read(itoa::Buffer::new().format(*self))
            }
        }
    )*};
}

integer_ids!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
