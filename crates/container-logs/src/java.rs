//! Reads Java's strings and its serialized objects, as chapter 6 of the Java Object Serialization Specification
//! defines them. No object is built: each is shown to the caller with its strings and numbers, and then forgotten.

use std::rc::Rc;

use crate::error::Fault;
use crate::reader::big_endian;

const STREAM_HEADER: [u8; 4] = [0xac, 0xed, 0, 5];
/// The handle of a stream's first item. A reference names an earlier item by its handle.
const FIRST_HANDLE: u64 = 0x7e_0000;
/// The flag of a class that has a `writeObject` method, which may write more after the fields.
const HAS_WRITE_METHOD: u8 = 1;

// The tags that start each item. The specification calls them `TC_NULL` and so on.
const NULL: u8 = 0x70;
const REFERENCE: u8 = 0x71;
const CLASS: u8 = 0x72;
const OBJECT: u8 = 0x73;
const STRING: u8 = 0x74;
const ARRAY: u8 = 0x75;
const SHORT_DATA: u8 = 0x77;
const END_OF_DATA: u8 = 0x78;
const LONG_DATA: u8 = 0x7a;
const LONG_STRING: u8 = 0x7c;
const ENUM: u8 = 0x7e;

// These bound the stack, the memory and the work for each object. An IFile's index nests about 10 deep, has about
// 8 classes of up to 6 fields, and takes about 4 handles for each log.
const MAX_DEPTH: usize = 32;
const MAX_CLASSES: usize = 64;
const MAX_FIELDS: u64 = 64;
const MAX_HANDLES: usize = 1 << 20;

const BAD_STREAM: Fault = Fault::Damaged("its index is not a serialized Java object");

/// An object, with the fields of its class and of its superclasses.
pub(crate) struct Object<'a> {
    class_name: &'a [u8],
    fields: Vec<(&'a [u8], Item<'a>)>,
}

#[derive(Clone)]
enum Item<'a> {
    Null,
    /// The bits of a primitive value.
    Number(u64),
    Text(&'a [u8]),
    Class(Rc<Class<'a>>),
    /// An object, an array or a constant of an enum.
    Other,
}

struct Class<'a> {
    name: &'a [u8],
    has_write_method: bool,
    /// The letter for each field's type, and its name.
    fields: Vec<(u8, &'a [u8])>,
    parent: Option<Rc<Class<'a>>>,
}

type Visitor<'v> = &'v mut dyn FnMut(&Object) -> Result<(), Fault>;

struct Parser<'a, 'v> {
    rest: &'a [u8],
    /// The items that a later reference can name, in the order of their handles.
    handles: Vec<Item<'a>>,
    class_count: usize,
    visit: Visitor<'v>,
}

/// Calls `visit` for each object in `stream`. An object comes after those that it holds.
pub(crate) fn visit_objects(stream: &[u8], visit: Visitor) -> Result<(), Fault> {
    let rest = stream.strip_prefix(&STREAM_HEADER).ok_or(BAD_STREAM)?;
    Parser { rest, handles: Vec::new(), class_count: 0, visit }.item(0).map(drop)
}

/// Decodes Java's modified UTF-8, which encodes each UTF-16 unit on its own, in one to three bytes.
pub(crate) fn decode_text(mut bytes: &[u8]) -> String {
    let low_bits = |byte: &u8| u16::from(byte & 0x3f);
    let mut units = Vec::new();
    loop {
        let (unit, rest) = match bytes {
            [] => return String::from_utf16_lossy(&units),
            [first @ ..0x80, rest @ ..] => (u16::from(*first), rest),
            [first @ 0xc0..0xe0, second, rest @ ..] => (u16::from(first & 0x1f) << 6 | low_bits(second), rest),
            [first @ 0xe0..0xf0, second, third, rest @ ..] => {
                (u16::from(first & 0x0f) << 12 | low_bits(second) << 6 | low_bits(third), rest)
            }
            [_, rest @ ..] => (char::REPLACEMENT_CHARACTER as u16, rest),
        };
        units.push(unit);
        bytes = rest;
    }
}

impl Object<'_> {
    pub fn is_of_class(&self, name_suffix: &str) -> bool {
        self.class_name.ends_with(name_suffix.as_bytes())
    }

    /// Returns a field of type `String`, unless it is null or longer than `max_len` bytes.
    pub fn text(&self, name: &str, max_len: usize) -> Option<String> {
        match self.field(name)? {
            Item::Text(bytes) if bytes.len() <= max_len => Some(decode_text(bytes)),
            _ => None,
        }
    }

    /// Returns a field of type `long`, unless it is negative.
    pub fn number(&self, name: &str) -> Option<u64> {
        match self.field(name)? {
            Item::Number(bits) if bits.cast_signed() >= 0 => Some(*bits),
            _ => None,
        }
    }

    fn field(&self, name: &str) -> Option<&Item<'_>> {
        self.fields.iter().find(|(known, _)| *known == name.as_bytes()).map(|(_, item)| item)
    }
}

impl<'a> Parser<'a, '_> {
    fn item(&mut self, depth: usize) -> Result<Item<'a>, Fault> {
        if depth > MAX_DEPTH {
            return Err(BAD_STREAM);
        }
        let depth = depth + 1;
        match self.byte()? {
            NULL => Ok(Item::Null),
            REFERENCE => {
                let index = self.number(4)?.checked_sub(FIRST_HANDLE).ok_or(BAD_STREAM)?;
                self.handles.get(index as usize).cloned().ok_or(BAD_STREAM)
            }
            STRING => self.string(2),
            LONG_STRING => self.string(8),
            CLASS => self.new_class(depth),
            OBJECT => self.object(depth).map(|()| Item::Other),
            ARRAY => self.array(depth).map(|()| Item::Other),
            ENUM => {
                self.class(depth)?;
                self.add_handle(Item::Other)?;
                self.item(depth).map(|_name| Item::Other)
            }
            _ => Err(BAD_STREAM),
        }
    }

    fn string(&mut self, width_of_len: u64) -> Result<Item<'a>, Fault> {
        let text = Item::Text(self.counted_bytes(width_of_len)?);
        self.add_handle(text.clone())?;
        Ok(text)
    }

    fn class(&mut self, depth: usize) -> Result<Option<Rc<Class<'a>>>, Fault> {
        match self.item(depth)? {
            Item::Class(class) => Ok(Some(class)),
            Item::Null => Ok(None),
            _ => Err(BAD_STREAM),
        }
    }

    fn new_class(&mut self, depth: usize) -> Result<Item<'a>, Fault> {
        let name = self.counted_bytes(2)?;
        let _serial_version = self.number(8)?;
        // The handle stands for no class until the class is complete, so that no class can be its own parent.
        let handle = self.add_handle(Item::Other)?;
        let has_write_method = self.byte()? & HAS_WRITE_METHOD != 0;
        let field_count = self.number(2)?;
        self.class_count += 1;
        if field_count > MAX_FIELDS || self.class_count > MAX_CLASSES {
            return Err(BAD_STREAM);
        }
        let mut fields = Vec::new();
        for _ in 0..field_count {
            let letter = self.byte()?;
            fields.push((letter, self.counted_bytes(2)?));
            if matches!(letter, b'L' | b'[') {
                let _type_name = self.item(depth)?;
            }
        }
        self.custom_data(depth)?;
        let class = Item::Class(Rc::new(Class { name, has_write_method, fields, parent: self.class(depth)? }));
        self.handles[handle] = class.clone();
        Ok(class)
    }

    fn object(&mut self, depth: usize) -> Result<(), Fault> {
        let class = self.class(depth)?.ok_or(BAD_STREAM)?;
        self.add_handle(Item::Other)?;
        let mut object = Object { class_name: class.name, fields: Vec::new() };
        self.fields(&class, &mut object, depth)?;
        (self.visit)(&object)
    }

    fn fields(&mut self, class: &Class<'a>, object: &mut Object<'a>, depth: usize) -> Result<(), Fault> {
        if let Some(parent) = &class.parent {
            self.fields(parent, object, depth + 1)?;
        }
        for (letter, name) in &class.fields {
            object.fields.push((name, self.value(*letter, depth)?));
        }
        if class.has_write_method { self.custom_data(depth) } else { Ok(()) }
    }

    fn array(&mut self, depth: usize) -> Result<(), Fault> {
        let class = self.class(depth)?.ok_or(BAD_STREAM)?;
        self.add_handle(Item::Other)?;
        // The name of an array's class is `[` and the letter of its elements.
        let letter = *class.name.get(1).ok_or(BAD_STREAM)?;
        (0..self.number(4)?).try_for_each(|_| self.value(letter, depth).map(drop))
    }

    /// Reads a field or an element whose type has the code `letter`.
    fn value(&mut self, letter: u8, depth: usize) -> Result<Item<'a>, Fault> {
        let width = match letter {
            b'B' | b'Z' => 1,
            b'C' | b'S' => 2,
            b'F' | b'I' => 4,
            b'D' | b'J' => 8,
            b'L' | b'[' => return self.item(depth),
            _ => return Err(BAD_STREAM),
        };
        self.number(width).map(Item::Number)
    }

    /// Reads what a `writeObject` method has added, such as the elements of a list.
    fn custom_data(&mut self, depth: usize) -> Result<(), Fault> {
        loop {
            let width_of_len = match self.rest.first() {
                Some(&END_OF_DATA) => return self.byte().map(drop),
                Some(&SHORT_DATA) => 1,
                Some(&LONG_DATA) => 4,
                _ => {
                    self.item(depth)?;
                    continue;
                }
            };
            self.byte()?;
            self.counted_bytes(width_of_len)?;
        }
    }

    fn add_handle(&mut self, item: Item<'a>) -> Result<usize, Fault> {
        if self.handles.len() >= MAX_HANDLES {
            return Err(Fault::Damaged("its index holds more than a million objects"));
        }
        self.handles.push(item);
        Ok(self.handles.len() - 1)
    }

    fn bytes(&mut self, len: u64) -> Result<&'a [u8], Fault> {
        self.rest.split_off(..len as usize).ok_or(BAD_STREAM)
    }

    fn byte(&mut self) -> Result<u8, Fault> {
        Ok(self.bytes(1)?[0])
    }

    fn number(&mut self, width: u64) -> Result<u64, Fault> {
        self.bytes(width).map(big_endian)
    }

    /// Reads bytes that have their length in front.
    fn counted_bytes(&mut self, width_of_len: u64) -> Result<&'a [u8], Fault> {
        let len = self.number(width_of_len)?;
        self.bytes(len)
    }
}
