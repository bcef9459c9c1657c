// hw3 part b
// softmax of each row, one group per row

#define MAX(a,b) ((a)>(b)?(a):(b))

__kernel void softmax(__global float* X, __global float* Y, int cols, __local float* tmp){
int r=get_group_id(0); int t=get_local_id(0); int T=get_local_size(0);
__global float* row=&X[r*cols];
float m=-INFINITY;
for(int c=t;c<cols;c+=T){ float v=row[c]; m=MAX(m,v); }
tmp[t]=m;
barrier(CLK_LOCAL_MEM_FENCE);
for(int i=0;i<T;i++) m=fmax(m,tmp[i]);
barrier(CLK_LOCAL_MEM_FENCE); //tmp gets reused!!
float s=0;
for(int c=t;c<cols;c+=T) s+=(Y[r*cols+c]=exp(row[c]-m));
tmp[t]=s;
barrier(CLK_LOCAL_MEM_FENCE);
s=0;
for(int i=0;i<T;i++) s+=tmp[i];
//printf("%d %f\n",t,s);
for(int c=t;c<cols;c+=T) Y[r*cols+c]/=s;
}

// part c: swap red and blue, and is there any white pixel
__kernel void swap_rb(__global uchar* img, __global int* found){
__global uchar4* px=(__global uchar4*)img+get_global_id(0);
if(all(*px==(uchar4)(255))) *found=1;
px->xz=px->zx;
}
