GRID ?= grid

# Libraries and compiler flags go here, such as -lz or -fopenmp.
FLAGS =

@NAME@.so: @NAME@.c
	$(GRID) build $^ -o $@ -- $(FLAGS)

push: @NAME@.so
	$(GRID) sign $<
	$(GRID) push $<

.PHONY: push
