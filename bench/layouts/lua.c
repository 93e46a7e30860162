// Sorts a table with a comparison that is written in Lua.
#include "lauxlib.h"
#include "lualib.h"

// more code

int work(void) {
  // more work
  lua_State *state = luaL_newstate();
  luaL_openlibs(state);
  return luaL_dostring(state, "local seed, list = 7, {}\n"
                              "for at = 1, 80000 do seed = seed * 48271 % 2147483647 list[at] = seed end\n"
                              "table.sort(list, function(left, right) return left > right end)");
}

int main(void) { return work(); }
