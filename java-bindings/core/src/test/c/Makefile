# Builds the tests' engine beside a copy of the library. Maven runs it, and sets the variables.
$(OUT)/libengine.so: engine.c $(OUT)/libmemledger.so
	$(CC) -std=c99 -D_POSIX_C_SOURCE=200809L -Wall -Wextra -Werror -pedantic -shared -fPIC -pthread \
		-I$(INCLUDE) -I$(JDK)/include -I$(JDK)/include/linux $< -o $@ \
		-L$(OUT) -lmemledger -Wl,-rpath,'$$ORIGIN'

$(OUT)/libmemledger.so: $(LIBRARY)
	install -D $< $@
	ln -sf libmemledger.so $@.0
