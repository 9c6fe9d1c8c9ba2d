// A port driver with each callback that has a probe. Output starts its timer, which sends "timeout".
#include <erl_driver.h>
#include <string.h>

static ErlDrvData start(ErlDrvPort port, char *command) {
  (void)command;
  return (ErlDrvData)port;
}

static void output(ErlDrvData port, char *bytes, ErlDrvSizeT length) {
  (void)bytes, (void)length;
  driver_set_timer((ErlDrvPort)port, 1);
}

static void timeout(ErlDrvData port) { driver_output((ErlDrvPort)port, "timeout", 7); }

static ErlDrvSSizeT control(ErlDrvData port, unsigned command, char *bytes, ErlDrvSizeT length,
                            char **answer, ErlDrvSizeT room) {
  (void)port, (void)command, (void)bytes, (void)length, (void)answer, (void)room;
  return 0;
}

// Answers with the length of what it was given, as a small integer in the external format.
static ErlDrvSSizeT call(ErlDrvData port, unsigned command, char *bytes, ErlDrvSizeT length, char **answer,
                         ErlDrvSizeT room, unsigned *flags) {
  (void)port, (void)command, (void)bytes, (void)room, (void)flags;
  const unsigned char term[] = {131, 97, (unsigned char)length};
  memcpy(*answer, term, sizeof term);
  return sizeof term;
}

static ErlDrvEntry entry = {
    .driver_name = "idle_drv",
    .start = start,
    .output = output,
    .timeout = timeout,
    .control = control,
    .call = call,
    .extended_marker = ERL_DRV_EXTENDED_MARKER,
    .major_version = ERL_DRV_EXTENDED_MAJOR_VERSION,
    .minor_version = ERL_DRV_EXTENDED_MINOR_VERSION,
};

DRIVER_INIT(idle_drv) { return &entry; }
