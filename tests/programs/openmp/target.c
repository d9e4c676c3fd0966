/* Three launches of one target region and one of another, on data that stays mapped between them. */
#include <stdio.h>

int main(void) {
    int cells[1000] = {0}, sum = 0;
#pragma omp target data map(tofrom : cells)
    {
        for (int round = 0; round < 3; round++) {
#pragma omp target teams distribute parallel for num_teams(4)
            for (int i = 0; i < 1000; i++) cells[i] += i;
        }
#pragma omp target update from(cells[10 : 5])
#pragma omp target map(from : sum)
        sum = cells[999];
    }
    printf("%d %d\n", sum, cells[1]);
    return 0;
}
