/* The native half of Sorting.java: libc's sort, with a comparator that calls back into Java. */
#include <jni.h>
#include <stdlib.h>

struct callback {
	JNIEnv *env;
	jclass holder;
	jmethodID method;
};

static int call_back(const void *left, const void *right, void *argument)
{
	struct callback *to = argument;

	return (*to->env)->CallStaticIntMethod(to->env, to->holder, to->method, *(const int *)left,
					       *(const int *)right);
}

JNIEXPORT void JNICALL Java_Sorting_sort(JNIEnv *env, jclass holder, jint count)
{
	struct callback to = { env, holder, (*env)->GetStaticMethodID(env, holder, "compare", "(II)I") };
	int values[count + 1];

	for (int i = 0; i < count; i++)
		values[i] = rand() % 1009;
	qsort_r(values, count, sizeof(int), call_back, &to);
}
