//! Follows references between DWARF entries, across units and into the supplement.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, DwTag, Dwarf, Unit, UnitHeader, UnitOffset, UnitRef};

use super::sections::Reader;
use super::tidy_path;
use crate::model::Map;

/// References may form a loop.
const LONGEST_CHAIN: usize = 16;

/// Identifies a unit by the memory address of its bytes, which is unique across files.
type UnitKey = usize;
pub type Key = (UnitKey, UnitOffset);
/// The entries of a unit that can hold a function or a type, in order: each one's offset, end and parent.
type Scopes = Vec<(UnitOffset, UnitOffset, Option<usize>)>;

/// One file's units, each parsed when it is first needed.
struct UnitList<'a>(Vec<(UnitHeader<Reader<'a>>, LazyUnit<'a>)>);

type LazyUnit<'a> = OnceCell<Option<Unit<Reader<'a>>>>;

impl<'a> UnitList<'a> {
    fn new(dwarf: &Dwarf<Reader<'a>>) -> Self {
        let mut headers = dwarf.units();
        Self(std::iter::from_fn(|| headers.next().ok()?).map(|header| (header, OnceCell::new())).collect())
    }

    fn get<'s>(&'s self, dwarf: &'s Dwarf<Reader<'a>>, index: usize) -> Option<UnitRef<'s, Reader<'a>>> {
        let (header, unit) = self.0.get(index)?;
        Some(unit.get_or_init(|| dwarf.unit(header.clone()).ok()).as_ref()?.unit_ref(dwarf))
    }
}

pub struct Units<'a> {
    dwarf: Arc<Dwarf<Reader<'a>>>,
    main: OnceCell<UnitList<'a>>,
    supplement: OnceCell<UnitList<'a>>,
    skeletons: OnceCell<Map<gimli::DwoId, usize>>,
    scopes: RefCell<Map<UnitKey, Rc<Scopes>>>,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: Arc<Dwarf<Reader<'a>>>) -> Self {
        Self {
            dwarf,
            main: OnceCell::new(),
            supplement: OnceCell::new(),
            skeletons: OnceCell::new(),
            scopes: RefCell::default(),
        }
    }

    fn list(&self, in_supplement: bool) -> Option<(&Dwarf<Reader<'a>>, &UnitList<'a>)> {
        let (dwarf, list) =
            if in_supplement { (self.dwarf.sup()?, &self.supplement) } else { (&*self.dwarf, &self.main) };
        Some((dwarf, list.get_or_init(|| UnitList::new(dwarf))))
    }

    fn entry(&self, in_supplement: bool, offset: gimli::DebugInfoOffset) -> Option<Entry<'_, 'a>> {
        let (dwarf, list) = self.list(in_supplement)?;
        let unit =
            list.get(dwarf, list.0.partition_point(|(header, _)| header.offset().0 <= offset.0).checked_sub(1)?)?;
        Entry::at(self, unit, offset.to_unit_offset(&unit.header)?)
    }

    /// The part of a split unit that stayed in the binary, and has its table of files.
    fn skeleton(&self, id: gimli::DwoId) -> Option<UnitRef<'_, Reader<'a>>> {
        let (dwarf, list) = self.list(false)?;
        let ids = || (0..list.0.len()).filter_map(|index| Some((list.get(dwarf, index)?.dwo_id?, index))).collect();
        list.get(dwarf, *self.skeletons.get_or_init(ids).get(&id)?)
    }
}

#[derive(Clone)]
pub struct Entry<'s, 'a> {
    units: &'s Units<'a>,
    unit: UnitRef<'s, Reader<'a>>,
    entry: DebuggingInformationEntry<Reader<'a>>,
}

impl<'s, 'a> Entry<'s, 'a> {
    pub fn at(units: &'s Units<'a>, unit: UnitRef<'s, Reader<'a>>, offset: UnitOffset) -> Option<Self> {
        Some(Self { units, unit, entry: unit.entry(offset).ok()? })
    }

    pub fn key(&self) -> Key {
        let bytes = self.unit.header.range_from(self.unit.header.root_offset()..);
        (bytes.map_or(0, |bytes| bytes.inner().slice().as_ptr().addr()), self.entry.offset())
    }

    pub fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    pub fn has(&self, attribute: DwAt) -> bool {
        self.entry.has_attr(attribute)
    }

    pub fn text(&self, attribute: DwAt) -> Option<String> {
        let text = self.unit.attr_string(self.entry.attr_value(attribute)?).ok()?;
        Some(text.inner().to_string_lossy().into_owned()).filter(|text| !text.is_empty())
    }

    /// The length of one dimension of an array.
    pub fn element_count(&self) -> Option<u64> {
        let number = |attribute: DwAt| self.entry.attr_value(attribute)?.udata_value();
        number(gimli::DW_AT_count).or_else(|| number(gimli::DW_AT_upper_bound)?.checked_add(1))
    }

    /// Orders entries by where they were declared.
    pub fn place(&self) -> impl Ord + use<> {
        let number = |attribute: DwAt| self.entry.attr_value(attribute)?.udata_value();
        (number(gimli::DW_AT_decl_line), number(gimli::DW_AT_decl_column), self.entry.offset())
    }

    pub fn follow(&self, attribute: DwAt) -> Option<Self> {
        let is_in_supplement =
            || self.units.dwarf.sup().is_some_and(|supplement| std::ptr::eq(supplement, self.unit.dwarf));
        match self.entry.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => Self::at(self.units, self.unit, offset),
            AttributeValue::DebugInfoRef(offset) if self.unit.dwarf.file_type == gimli::DwarfFileType::Main => {
                self.units.entry(is_in_supplement(), offset)
            }
            AttributeValue::DebugInfoRefSup(offset) => self.units.entry(true, offset),
            _ => None,
        }
    }

    /// The entry that all inlined instances and copies of a function refer to.
    pub fn abstract_instance(self) -> Self {
        self.follow(gimli::DW_AT_abstract_origin).unwrap_or(self)
    }

    /// This entry, then the abstract origins and specifications that it inherits attributes from.
    pub fn chain(&self) -> Vec<Self> {
        let next = |entry: &Self| {
            entry.follow(gimli::DW_AT_abstract_origin).or_else(|| entry.follow(gimli::DW_AT_specification))
        };
        std::iter::successors(Some(self.clone()), next).take(LONGEST_CHAIN).collect()
    }

    pub fn children(&self) -> Vec<Self> {
        let mut children = Vec::new();
        let Ok(mut tree) = self.unit.entries_tree(Some(self.entry.offset())) else { return children };
        let Ok(mut nodes) = tree.root().map(|root| root.children()) else { return children };
        while let Ok(Some(node)) = nodes.next() {
            children.push(Self { entry: node.entry().clone(), ..*self });
        }
        children
    }

    /// The namespace, class or function that holds this entry.
    pub fn parent(&self) -> Option<Self> {
        let scopes =
            self.units.scopes.borrow_mut().entry(self.key().0).or_insert_with(|| Rc::new(self.scopes())).clone();
        let offset = self.entry.offset();
        let before = scopes.partition_point(|(start, ..)| *start < offset).checked_sub(1);
        let around = std::iter::successors(before, |&index| scopes[index].2).find(|&index| offset < scopes[index].1)?;
        Self::at(self.units, self.unit, scopes[around].0)
    }

    fn scopes(&self) -> Scopes {
        let (mut scopes, mut open): (Scopes, Vec<(isize, usize)>) = Default::default();
        let Ok(mut entries) = self.unit.entries_raw(None) else { return scopes };
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            while let Some((_, index)) = open.pop_if(|(outer, _)| *outer >= depth) {
                scopes[index].1 = offset;
            }
            let Ok(abbreviation) = entries.read_abbreviation() else { break };
            let Some(abbreviation) = abbreviation else { continue };
            if abbreviation.has_children() && is_scope(abbreviation.tag()) {
                scopes.push((offset, UnitOffset(usize::MAX), open.last().map(|&(_, index)| index)));
                open.push((depth, scopes.len() - 1));
            }
            if entries.skip_attributes(abbreviation.attributes()).is_err() {
                break;
            }
        }
        scopes
    }

    pub fn is_cpp(&self) -> bool {
        let root = self.unit.entry(self.unit.header.root_offset()).ok();
        let Some(AttributeValue::Language(language)) = root.and_then(|root| root.attr_value(gimli::DW_AT_language))
        else {
            return false;
        };
        language.static_string().is_some_and(|name| name.contains("C_plus_plus"))
    }

    pub fn decl_line(&self) -> Option<u32> {
        self.entry.attr_value(gimli::DW_AT_decl_line)?.udata_value()?.try_into().ok()
    }

    pub fn decl_file(&self) -> Option<String> {
        let AttributeValue::FileIndex(index) = self.entry.attr_value(gimli::DW_AT_decl_file)? else { return None };
        let unit = self.unit.dwo_id.and_then(|id| self.units.skeleton(id)).unwrap_or(self.unit);
        let header = unit.line_program.as_ref()?.header();
        let file = header.file(index)?;
        let text = |value: AttributeValue<Reader<'a>>| Some(unit.attr_string(value).ok()?.inner().to_string_lossy());
        // Each part may be absolute, and then replaces those before it. Folder 0 is the unit's own.
        let unit_folder = unit.comp_dir.as_ref().map(|folder| folder.inner().to_string_lossy());
        let folder = file.directory(header).filter(|_| file.directory_index() != 0).and_then(text);
        let parts = [unit_folder, folder, Some(text(file.path_name())?)];
        let path: std::path::PathBuf = parts.iter().flatten().map(|part| part.as_ref()).collect();
        Some(tidy_path(&path.to_string_lossy()))
    }
}

pub fn is_scope(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_namespace
            | gimli::DW_TAG_class_type
            | gimli::DW_TAG_structure_type
            | gimli::DW_TAG_union_type
            | gimli::DW_TAG_subprogram
    )
}
