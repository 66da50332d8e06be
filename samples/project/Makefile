# make finds heddle.mk by itself under /usr and /usr/local. For another prefix, run `make -I PREFIX/include`.
include heddle.mk

HEDDLE_TARGETS = sm_80,sm_90a
LDLIBS = $(HEDDLE_LIBS)

main: main.o ramp.o
main.o: ramp.h
