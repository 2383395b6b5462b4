/*
 * What `make demo` profiles. Two threads paint a landscape with shaders compiled at run time, which
 * call back into native code; a third cleans each picture up and writes it to a temporary file.
 */
#include <err.h>
#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "shader_jit.h"

enum { SECONDS = 5, WIDTH = 320, HEIGHT = 100, WINDOW = 3, LAYERS = 2 };

/* Keeps a function apart from its callers, so that the flame graph reads like this file. */
#define FRAME static __attribute__((noipa))

static struct layer {
	const char *thread_name;
	shader shade;
	uint8_t pixels[HEIGHT][WIDTH];
} sky = {.thread_name = "paint-sky"}, ground = {.thread_name = "paint-ground"};

static pthread_barrier_t painted, encoded;
static int finished;

FRAME double lattice_value(int x, int y)
{
	uint32_t bits = x * 0x9e3779b1u ^ y * 0x85ebca6bu;

	for (int round = 0; round < 3; round++)
		bits = (bits ^ bits >> 15) * 0x2c1b3c6du;
	return bits / 4294967296.0;
}

FRAME double value_noise(double x, double y)
{
	int left = floor(x), top = floor(y);
	double across = x - left, down = y - top;
	double upper = lattice_value(left, top) * (1 - across) + lattice_value(left + 1, top) * across;
	double lower = lattice_value(left, top + 1) * (1 - across) + lattice_value(left + 1, top + 1) * across;

	return upper * (1 - down) + lower * down;
}

FRAME void compile_shaders(void)
{
	jit_import("noise", 2, value_noise);
	jit_import("hypot", 2, hypot);
	jit_import("sin", 1, sin);
	jit_import("exp", 1, exp);
	jit_compile("turbulence", "x y noise x 2 * y 2 * noise 2 / + x 4 * y 4 * noise 4 / +");
	jit_compile("clouds", "x 3 * y 9 * turbulence x 7 * y 20 * turbulence * 3 /");
	jit_compile("sun", "x 0.7 - y 0.3 - hypot -9 * exp");
	jit_compile("ripples", "x y hypot 80 * sin x 50 * sin + y 90 * sin + 6 /");
	jit_compile("lake", "x y ripples x 1 y - sun +");
	jit_compile("mountains", "x 5 * y 5 * turbulence y *");
	sky.shade = jit_compile("sky", "x y clouds x y sun + 2 /");
	ground.shade = jit_compile("ground", "x y mountains x y lake + 4 / 0.25 +");
}

FRAME void paint_row(struct layer *layer, int row, double drift)
{
	for (int column = 0; column < WIDTH; column++)
		layer->pixels[row][column] = 255 * layer->shade(drift + 1.0 * column / WIDTH, 1.0 * row / HEIGHT);
}

FRAME void *paint_layer(void *argument)
{
	struct layer *layer = argument;

	pthread_setname_np(pthread_self(), layer->thread_name);
	for (double drift = 0; !finished; drift += 0.001) {
		for (int row = 0; row < HEIGHT; row++)
			paint_row(layer, row, drift);
		pthread_barrier_wait(&painted);
		pthread_barrier_wait(&encoded);
	}
	return NULL;
}

FRAME int compare_brightness(const void *left, const void *right)
{
	return *(const uint8_t *)left - *(const uint8_t *)right;
}

FRAME void remove_speckles(uint8_t *row)
{
	for (int column = 0; column + WINDOW <= WIDTH; column += WINDOW)
		qsort(row + column, WINDOW, 1, compare_brightness);
}

FRAME void write_row(int file, const uint8_t *row, off_t offset)
{
	if (pwrite(file, row, WIDTH, offset) != WIDTH)
		err(1, "write");
}

FRAME void encode_layer(int file, struct layer *layer, int first_row)
{
	for (int row = 0; row < HEIGHT; row++) {
		remove_speckles(layer->pixels[row]);
		write_row(file, layer->pixels[row], (first_row + row) * WIDTH);
	}
}

FRAME void *encode_pictures(void *file)
{
	time_t end = time(NULL) + SECONDS;

	pthread_setname_np(pthread_self(), "encoder");
	while (!finished) {
		pthread_barrier_wait(&painted);
		encode_layer(fileno(file), &sky, 0);
		encode_layer(fileno(file), &ground, HEIGHT);
		finished = time(NULL) >= end;
		pthread_barrier_wait(&encoded);
	}
	return NULL;
}

int main(void)
{
	pthread_t threads[LAYERS + 1];
	FILE *file = tmpfile();

	if (!file)
		err(1, "tmpfile");
	compile_shaders();
	pthread_barrier_init(&painted, NULL, LAYERS + 1);
	pthread_barrier_init(&encoded, NULL, LAYERS + 1);
	if (pthread_create(&threads[0], NULL, paint_layer, &sky) ||
	    pthread_create(&threads[1], NULL, paint_layer, &ground) ||
	    pthread_create(&threads[2], NULL, encode_pictures, file))
		errx(1, "cannot start the threads");
	for (int i = 0; i < LAYERS + 1; i++)
		pthread_join(threads[i], NULL);
	jit_remove_perf_map();
	return 0;
}
