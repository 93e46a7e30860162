-- The symbol table of a large binary, compressed. Only the symbols that a run met are rows of _listed_symbols too.
--
-- The table is cut into blocks that hold no absolute address, so that builds share the blocks which an edit leaves
-- alone. `src/binary/symbol_blocks.rs` describes their content. pipa-db's own connections unpack them, and add their
-- symbols to `functions` and `function_aliases`.
CREATE TABLE _symbol_blocks (
  id INTEGER PRIMARY KEY,
  hash BLOB NOT NULL UNIQUE,
  content BLOB NOT NULL
) STRICT;

-- `address` is that of the block's first symbol.
CREATE TABLE _block_placements (
  module_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  address INTEGER NOT NULL,
  block_id INTEGER NOT NULL,
  PRIMARY KEY (module_id, position)
) STRICT, WITHOUT ROWID;

CREATE VIEW _module_blocks AS
SELECT p.module_id, p.position, p.address, b.content FROM _block_placements p CROSS JOIN _symbol_blocks b ON b.id = p.block_id;

-- A symbol of a large binary that a run met has a placement of its own, which this finds.
CREATE INDEX _symbol_placements_by_address ON _symbol_placements (address);
