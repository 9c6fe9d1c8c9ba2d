// An example of a VM as a host: a module that makes the stock Lua 5.4 traceable.
//
//     cc -shared -fPIC -O2 -o traced.so traced.c $(pkg-config --cflags lua5.4) $(pkg-config --cflags --libs tracetap)
//     tracetap -c 'lua5.4 -l traced shop.lua' -t 'lua:shop::function-entry | counter'
//
// A task is a coroutine, and a table is a map. It serves one Lua state in a process.
//
// The probes are `lua:FILE:FUNCTION:function-entry`, `-return` and `-exception`. An entry's `args` has the named
// parameters. A return has the first result, or none for a tail call. An exception fires at the next event after an
// error has unwound the call, or when its unfinished coroutine is collected.
//
// As an example, it has limits:
// - Its hook stays set, so every call is slower even while nothing is traced. `debug.sethook` replaces it.
// - A function is named by its first line of source, or else `lineN`. Those that start on one line share probes.
// - Lua runs no hook within a finalizer. `-l` lists only the functions that a tracer has met.

#define _GNU_SOURCE
#include <ctype.h>
#include <lauxlib.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <tracetap.h>

#define SHAPE(role, name, last) \
  &(const tracetap_shape) { sizeof(tracetap_shape), role, "lua", name, "file:text, function:text, line:integer, depth:integer" last }

enum { ON_ENTRY, ON_RETURN, ON_EXCEPTION };
static const tracetap_shape *const shapes[] = {SHAPE(TT_ENTRY, "function-entry", ", args:any"),
                                               SHAPE(TT_RETURN, "function-return", ", value:any"),
                                               SHAPE(TT_EXCEPTION, "function-exception", ""), NULL};

// ---- Functions, each known by the line on which it starts ----

typedef struct {
  int line;
  char file[LUA_IDSIZE], module[LUA_IDSIZE], name[64];
  tracetap_probe probes[3];
  bool is_declared;
} function;

static int by_place(const void *one, const void *other) {
  const function *a = one, *b = other;
  return a->line != b->line ? a->line - b->line : strcmp(a->file, b->file);
}

// Lua can only guess a name from a call, and not from a tail call or a pcall. So it is read in the source.
static void read_name(function *f, const char *path) {
  struct stat status;
  FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
  char *text = NULL, *word;
  size_t size, left = f->line;
  while (file && left > 0 && getline(&text, &size, file) > 0) left--;
  for (word = left ? NULL : text; word && (word = strstr(word, "function")); word++) {
    if ((word > text && (isalnum(word[-1]) || word[-1] == '_')) || !strchr(" \t(", word[8])) continue;
    char *start = word;
    while (start > text && strchr(" \t=", start[-1])) start--;
    bool is_assigned = memchr(start, '=', word - start);
    while (start > text && (isalnum(start[-1]) || strchr("_.", start[-1]))) start--;
    sscanf(is_assigned ? start : word + 8, " %63[A-Za-z0-9_.:]", f->name);
    break;
  }
  while ((word = strchr(f->name, ':'))) *word = '.';
  if (file) fclose(file);
  free(text);
}

// NULL for a function in C.
static function *find_function(lua_State *L, lua_Debug *frame) {
  static void *functions;
  if (!lua_getinfo(L, "S", frame) || *frame->what == 'C') return NULL;
  function key, **found, *f;
  key.line = frame->linedefined;
  strcpy(key.file, *frame->source == '@' ? frame->short_src : "chunk");
  if ((found = tfind(&key, &functions, by_place))) return *found;
  if (!(f = calloc(1, sizeof *f))) return NULL;
  f->line = key.line;
  sscanf(basename(strcpy(f->file, key.file)), "%59[^.]", f->module);
  snprintf(f->name, sizeof f->name, f->line ? "line%d" : "main", f->line);
  if (f->line && *frame->source == '@') read_name(f, frame->source + 1);
  tsearch(f, &functions, by_place);
  return f;
}

// ---- Values. A handle is a place on Lua's stack, which is unwound when the hook returns. ----

enum { SLOT = 1, PARAMETERS };
enum { LONGEST_KEY = 1024 };

// Takes the value at the top. A string is lent in place: what it came from keeps it alive.
static tt_value lend(lua_State *L) {
  tt_value value = tracetap_none();
  switch (lua_type(L, -1)) {
    case LUA_TNIL: break;
    case LUA_TBOOLEAN: value = tracetap_bool(lua_toboolean(L, -1)); break;
    case LUA_TNUMBER: value = lua_isinteger(L, -1) ? tt_int(lua_tointeger(L, -1)) : tracetap_float(lua_tonumber(L, -1)); break;
    case LUA_TSTRING: value = tracetap_span(TT_TEXT, lua_tostring(L, -1), lua_rawlen(L, -1)); break;
    default: return tracetap_lend(lua_istable(L, -1) ? TT_MAP : TT_OTHER, SLOT, lua_gettop(L));
  }
  lua_pop(L, 1);
  return value;
}

static size_t elements(const tracetap_event *event, tt_value value, size_t first, tt_value *out, size_t capacity) {
  lua_State *L = event->context;
  lua_Debug frame;
  size_t count = 0;
  if (!lua_checkstack(L, 4)) return 0;
  if (value.host == PARAMETERS) {
    lua_getstack(L, 0, &frame);
    while (count < capacity && first + count < value.bits && lua_checkstack(L, 1) && lua_getlocal(L, &frame, first + count + 1))
      out[count++] = lend(L);
    return count;
  }
  lua_pushnil(L);
  for (size_t place = 0; count < capacity && lua_checkstack(L, 4) && lua_next(L, value.bits);) {
    int key = lua_gettop(L) - 1;
    for (int slot = key; slot <= key + 1; slot++)
      if (place++ >= first && count < capacity) out[count++] = (lua_pushvalue(L, slot), lend(L));
    if (lua_gettop(L) > key + 1) lua_pushvalue(L, key);
    else lua_pop(L, 1);
  }
  return count;
}

static size_t length(const tracetap_event *event, tt_value value, size_t limit) {
  lua_State *L = event->context;
  size_t count = 0;
  if (value.host == PARAMETERS) return value.bits;
  if (value.kind != TT_MAP || !lua_checkstack(L, 2)) return 0;
  for (lua_pushnil(L); count < limit && lua_next(L, value.bits); lua_pop(L, 1)) count++;
  return count;
}

static int push_text(lua_State *L) {
  const tt_value *text = lua_touserdata(L, 1);
  return lua_pushlstring(L, (char *)text->bits, text->length), 1;
}

// To make a string could raise an error, or start a collection and so run the program's finalizers.
static bool push_key(lua_State *L, tt_value *key) {
  bool was_running = lua_gc(L, LUA_GCISRUNNING) == 1;
  if (was_running) lua_gc(L, LUA_GCSTOP);
  lua_pushcfunction(L, push_text), lua_pushlightuserdata(L, key);
  bool is_pushed = lua_pcall(L, 1, 1, 0) == LUA_OK;
  if (was_running) lua_gc(L, LUA_GCRESTART);
  return is_pushed;
}

static tt_value lookup(const tracetap_event *event, tt_value table, tt_value key) {
  lua_State *L = event->context;
  if (table.kind != TT_MAP || !lua_checkstack(L, 2)) return tracetap_none();
  if (key.kind == TT_INT) return lua_rawgeti(L, table.bits, (lua_Integer)key.bits), lend(L);
  if (key.host == SLOT) return lua_pushvalue(L, key.bits), lua_rawget(L, table.bits), lend(L);
  if (key.kind < TT_TEXT || key.kind > TT_SYMBOL || key.length > LONGEST_KEY || !push_key(L, &key)) return tracetap_none();
  return lua_rawget(L, table.bits), lend(L);
}

static tt_bytes text(const tracetap_event *event, tt_value value, char *buffer, size_t capacity) {
  lua_State *L = event->context;
  int size = snprintf(buffer, capacity, "%s: %p", luaL_typename(L, value.bits), lua_topointer(L, value.bits));
  return (tt_bytes){(uint8_t *)buffer, size};
}

static size_t write_frame(const tracetap_event *event, uint32_t index, char *buffer, size_t capacity) {
  lua_Debug frame;
  if (!lua_getstack(event->context, index, &frame) || !lua_getinfo(event->context, "ln", &frame)) return 0;
  const function *f = find_function(event->context, &frame);
  if (!f) return snprintf(buffer, capacity, "%s [C]", frame.name ? frame.name : "?");
  return snprintf(buffer, capacity, "%s:%s (%s:%d)", f->module, f->name, basename(f->file), frame.currentline);
}

// ---- Tasks, and their open calls. Lua has no hook for a call that an error ends. ----

typedef struct {
  uint64_t id;
  lua_State *L;
  unsigned arming, depth, room;
  struct call { const void *frame; function *function; } *calls;
} task;

static atomic_uint arming;  // Odd while calls are wanted. What was noted under another number is stale.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *living;  // The tasks, by id. Under the lock, since tracers ask from threads of their own.
static task *last;

static int by_id(const void *a, const void *b) { return memcmp(a, b, sizeof(uint64_t)); }

static bool has_ended(uint64_t id) {
  pthread_mutex_lock(&lock);
  bool is_gone = !tfind(&id, &living, by_id);
  pthread_mutex_unlock(&lock);
  return is_gone;
}

static void arm(uint64_t wanted) { arming += (wanted != 0) != arming % 2; }

static void fire(task *t, function *f, int which, unsigned level, tt_value value) {
  if (!f || !tracetap_enabled(&f->probes[which])) return;
  tt_value arguments[] = {tracetap_text(f->file), tracetap_text(f->name), tt_int(f->line), tracetap_none(), value};
  tracetap_fire(&f->probes[which], &(tracetap_event){sizeof(tracetap_event), 5, arguments, t->id, level, t->L});
}

// Ends the calls within `kept`. That of the frame `replaced` has made a tail call; the others have failed.
static void unwind(task *t, const void *kept, const void *replaced) {
  if (t->arming != arming) t->arming = arming, t->depth = 0;
  for (struct call *call; t->depth && (call = &t->calls[t->depth - 1])->frame != kept; t->depth--)
    fire(t, call->function, call->frame == replaced ? ON_RETURN : ON_EXCEPTION, t->depth, tracetap_none());
}

static int end_task(lua_State *L) {
  task *t = lua_touserdata(L, 1);
  unwind(t, NULL, NULL);
  pthread_mutex_lock(&lock);
  tdelete(t, &living, by_id);
  pthread_mutex_unlock(&lock);
  free(t->calls);
  *t = (task){0};
  if (last == t) last = NULL;
  return 0;
}

static task *find_task(lua_State *L) {
  static uint64_t count;
  lua_Debug frame;
  if (last && last->L == L) return last;
  if (last && (lua_status(last->L) > LUA_YIELD || !lua_getstack(last->L, 0, &frame))) unwind(last, NULL, NULL);
  lua_getfield(L, LUA_REGISTRYINDEX, "traced.tasks"), lua_pushthread(L);
  if (lua_rawget(L, -2) != LUA_TNIL && ((task *)lua_touserdata(L, -1))->L) return last = lua_touserdata(L, -1);
  lua_pushthread(L);
  task *t = lua_newuserdatauv(L, sizeof *t, 1);
  *t = (task){.id = ++count, .L = L};
  luaL_setmetatable(L, "traced.task");
  lua_pushthread(L), lua_setiuservalue(L, -2, 1), lua_rawset(L, -4);
  pthread_mutex_lock(&lock);
  tsearch(t, &living, by_id);
  pthread_mutex_unlock(&lock);
  return last = t;
}

static void hook(lua_State *L, lua_Debug *frame) {
  if (arming % 2 == 0) return;
  task *t = find_task(L);
  function *f = find_function(L, frame);
  if (f && !f->is_declared) f->is_declared = tracetap_declare(f->probes, f->module, f->name, shapes);
  lua_Debug caller;
  lua_getinfo(L, "r", frame);
  if (frame->event == LUA_HOOKRET) {
    unwind(t, frame->i_ci, NULL);
    bool has_value = frame->ntransfer && lua_getlocal(L, frame, frame->ftransfer);
    fire(t, f, ON_RETURN, t->depth ? t->depth-- : 1, has_value ? lend(L) : tracetap_none());
    return;
  }
  unwind(t, lua_getstack(L, 1, &caller) ? caller.i_ci : NULL, frame->event == LUA_HOOKTAILCALL ? frame->i_ci : NULL);
  if (t->depth == t->room) {
    struct call *more = reallocarray(t->calls, 2 * t->room + 8, sizeof *more);
    if (!more) luaL_error(L, "not enough memory");
    t->calls = more, t->room = 2 * t->room + 8;
  }
  t->calls[t->depth++] = (struct call){frame->i_ci, f};
  fire(t, f, ON_ENTRY, t->depth, tracetap_lend(TT_LIST, PARAMETERS, frame->ntransfer));
}

// Only Lua's own thread may set a hook, so it is set for good. Each coroutine inherits it.
int luaopen_traced(lua_State *L) {
  static const tracetap_host host = {
      sizeof host, "lua", "{\t}\t{\t}\t}\t{\t}\t, \t = \t\"\t\ttrue\tfalse\tnil", shapes, arm, has_ended,
      elements,    length, lookup, text, write_frame};
  luaL_newmetatable(L, "traced.task"), lua_pushcfunction(L, end_task), lua_setfield(L, -2, "__gc");
  luaL_getsubtable(L, LUA_REGISTRYINDEX, "traced.tasks");
  lua_newtable(L), lua_pushliteral(L, "k"), lua_setfield(L, -2, "__mode"), lua_setmetatable(L, -2);
  if (!tracetap_start(&host)) return luaL_error(L, "%s", tracetap_error());
  lua_sethook(L, hook, LUA_MASKCALL | LUA_MASKRET, 0);
  return 0;
}
