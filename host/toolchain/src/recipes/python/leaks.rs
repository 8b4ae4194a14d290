//! Mends two leaks in the runtime that componentize-py links into a component.
//!
//! - It copies each `list<u8>` that the guest hands to the host, and never frees the copy.
//! - It allocates room for empty lists and strings, and frees only those that are not empty.
//!
//! The generated bindings reach the runtime only through its exports, so three of those are
//! pointed at wrappers. `wit_dylib.h`, in the crate wit-dylib, documents their contracts. A version
//! that frees the copy itself would free it twice with these: the soak shows whether one still leaks.

use anyhow::{Context, Result, ensure};
use wasm_encoder::{
    BlockType, ComponentSectionId, Encode, ExportSection, Function, InstructionSink, MemArg,
    Section, SectionId,
};
use wasmparser::{
    BinaryReader, ExportSectionReader, FunctionSectionReader, ImportSectionReader, TypeRef,
};

const POP_LIST: &str = "wit_dylib_pop_list";

/// Writes a function's body, given the one that it wraps and `wit_dylib_dealloc_bytes`.
type Wrapper = fn(&mut InstructionSink, u32, u32);

const WRAPPERS: [(&str, Wrapper); 3] = [
    (POP_LIST, pop_list),
    ("wit_dylib_push_list", push_list),
    ("cabi_realloc", realloc),
];

/// `(call, type, &pointer) -> length`. Has the copy, if one was made, freed when the call ends.
fn pop_list(code: &mut InstructionSink, original: u32, deallocate: u32) {
    let (call, pointer, length) = (0, 2, 1);
    let word = MemArg {
        offset: 0,
        align: 2,
        memory_index: 0,
    };
    // The length takes the place of the type, which is not needed again.
    code.local_get(call).local_get(1).local_get(pointer);
    code.call(original).local_set(length);
    code.local_get(pointer).i32_load(word).if_(BlockType::Empty);
    code.local_get(call).local_get(pointer).i32_load(word);
    let (align, defer) = (1, 1);
    code.local_get(length).i32_const(align).i32_const(defer);
    code.call(deallocate).end().local_get(length);
}

/// `(call, type, pointer, length) -> bool`. This alone frees an empty list, so it is given null.
fn push_list(code: &mut InstructionSink, original: u32, _: u32) {
    let (pointer, length) = (2, 3);
    code.local_get(0).local_get(1);
    code.local_get(pointer)
        .i32_const(0)
        .local_get(length)
        .select();
    code.local_get(length).call(original);
}

/// `(old, old size, align, size) -> pointer`. What is empty needs only an aligned address.
fn realloc(code: &mut InstructionSink, original: u32, _: u32) {
    let (align, size) = (2, 3);
    code.local_get(size).i32_eqz().if_(BlockType::Empty);
    code.local_get(align).return_().end();
    code.local_get(0)
        .local_get(1)
        .local_get(align)
        .local_get(size);
    code.call(original);
}

pub fn mend(component: &[u8]) -> Result<Vec<u8>> {
    let mut component = Binary::split(component)?;
    let mut mended = 0;
    for (id, contents) in &mut component.sections {
        if *id == ComponentSectionId::CoreModule as u8 {
            let mut module = Binary::split(contents)?;
            if exported(&module, POP_LIST).is_ok() {
                wrap_exports(&mut module)?;
                *contents = module.join();
                mended += 1;
            }
        }
    }
    ensure!(mended == 1, "{mended} modules export {POP_LIST}");
    Ok(component.join())
}

/// The wrappers go at the end, so that no function's index changes.
fn wrap_exports(module: &mut Binary) -> Result<()> {
    let imports = ImportSectionReader::new(module.read(SectionId::Import)?)?.into_imports();
    let imports = imports.collect::<Result<Vec<_>, _>>()?;
    let is_function = |import: &&wasmparser::Import| matches!(import.ty, TypeRef::Func(_));
    let imported = imports.iter().filter(is_function).count();
    let types = FunctionSectionReader::new(module.read(SectionId::Function)?)?;
    let types = types.into_iter().collect::<Result<Vec<_>, _>>()?;
    let deallocate = exported(module, "wit_dylib_dealloc_bytes")?;

    for (name, write) in WRAPPERS {
        let original = exported(module, name)?;
        let mut function = Function::new([]);
        write(&mut function.instructions(), original, deallocate);
        function.instructions().end();
        module.append(SectionId::Function, types[original as usize - imported])?;
        module.append(SectionId::Code, function)?;
    }

    let mut exports = ExportSection::new();
    for export in ExportSectionReader::new(module.read(SectionId::Export)?)? {
        let export = export?;
        let wrapper = WRAPPERS.iter().position(|(name, _)| *name == export.name);
        let index = wrapper.map_or(export.index, |at| (imported + types.len() + at) as u32);
        exports.export(export.name, export.kind.into(), index);
    }
    let mut encoded = Vec::new();
    exports.append_to(&mut encoded);
    *module.contents(SectionId::Export)? = section(&mut BinaryReader::new(&encoded, 0))?.1;
    Ok(())
}

fn exported(module: &Binary, name: &str) -> Result<u32> {
    let mut exports = ExportSectionReader::new(module.read(SectionId::Export)?)?.into_iter();
    let export = exports.find_map(|export| export.ok().filter(|export| export.name == name));
    Ok(export.with_context(|| format!("it lacks {name}"))?.index)
}

/// A module or component, with each section's id and unparsed contents.
struct Binary {
    preamble: Vec<u8>,
    sections: Vec<(u8, Vec<u8>)>,
}

impl Binary {
    fn split(bytes: &[u8]) -> Result<Self> {
        let mut reader = BinaryReader::new(bytes, 0);
        let (preamble, mut sections) = (reader.read_bytes(8)?.to_vec(), Vec::new());
        while !reader.eof() {
            sections.push(section(&mut reader)?);
        }
        Ok(Self { preamble, sections })
    }

    fn join(self) -> Vec<u8> {
        let mut bytes = self.preamble;
        for (id, contents) in self.sections {
            bytes.push(id);
            contents.as_slice().encode(&mut bytes);
        }
        bytes
    }

    fn position(&self, id: SectionId) -> Result<usize> {
        let position = self.sections.iter().position(|(own, _)| *own == id as u8);
        position.with_context(|| format!("it has no {id:?} section"))
    }

    fn read(&self, id: SectionId) -> Result<BinaryReader<'_>> {
        Ok(BinaryReader::new(&self.sections[self.position(id)?].1, 0))
    }

    fn contents(&mut self, id: SectionId) -> Result<&mut Vec<u8>> {
        let position = self.position(id)?;
        Ok(&mut self.sections[position].1)
    }

    /// Adds an item to a section, which is a count and then the items.
    fn append(&mut self, id: SectionId, item: impl Encode) -> Result<()> {
        let (mut reader, mut contents) = (self.read(id)?, Vec::new());
        (reader.read_var_u32()? + 1).encode(&mut contents);
        contents.extend(reader.read_bytes(reader.bytes_remaining())?);
        item.encode(&mut contents);
        *self.contents(id)? = contents;
        Ok(())
    }
}

fn section(reader: &mut BinaryReader) -> Result<(u8, Vec<u8>)> {
    let (id, size) = (reader.read_u8()?, reader.read_var_u32()?);
    Ok((id, reader.read_bytes(size as usize)?.to_vec()))
}
