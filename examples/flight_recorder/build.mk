build: $(RELEASE)/flight_recorder.so

$(RELEASE)/flight_recorder.so: examples/flight_recorder/flight_recorder.c abi/include/tracetap_backend.h | native
	$(CC) $(CFLAGS) -shared -o $@ $<
